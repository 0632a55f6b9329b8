package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/probe"
)

func growthCommand() *cobra.Command {
	command := &cobra.Command{Use: "growth", Short: "Measure Sluice as its backlog and its cohort tree grow", Args: cobra.NoArgs}
	growth, flags := new(probe.Growth), command.Flags()
	waiting := flags.IntSlice("waiting", []int{1000, 10_000, 100_000}, "waiting Workloads at each step")
	queues := flags.IntSlice("queues", []int{30, 300, 3000}, "ClusterQueues at each step, all in one cohort tree")
	flags.IntVar(&growth.Shapes, "shapes", 3, "kinds of Workload that wait in each queue")
	flags.IntVar(&growth.Admissions, "admissions", 600, "admissions that CPU is averaged over; a quarter as many are made one at a time")
	binary := flags.String("sluice", sluiceBinary, "the program to measure")
	configuration := flags.String("config", "e2e/testdata/fair.yaml", "its Configuration")
	command.RunE = func(command *cobra.Command, _ []string) error {
		sizes, err := sizesOf(*waiting, *queues)
		if err != nil {
			return err
		}
		if growth.Shapes < 1 || growth.Admissions < 1 {
			return errors.New("--shapes and --admissions must be at least 1")
		}
		start := time.Now()
		growth.Report = func(step string) { fmt.Fprintf(os.Stderr, "%4.0f s  %s\n", time.Since(start).Seconds(), step) }
		return inTemporaryDirectory(func(dir string) error {
			var sluice *lab.Sluice
			kill := func() {
				if sluice != nil {
					sluice.Kill()
				}
			}
			defer kill()
			growth.Start = func(ctx context.Context) (_ *rest.Config, _ int, err error) {
				kill()
				if sluice, err = lab.StartSluice(ctx, *binary, dir, "--config", *configuration); err != nil {
					return nil, 0, err
				}
				return sluice.Config, sluice.PID(), nil
			}
			figures, err := growth.Run(command.Context(), sizes)
			if err == nil {
				printGrowth(figures)
			}
			return err
		})
	}
	return command
}

func sizesOf(waiting, queues []int) (sizes []probe.Size, err error) {
	if len(waiting) != len(queues) || len(waiting) < 2 || !slices.IsSorted(waiting) || !slices.IsSorted(queues) {
		return nil, errors.New("--waiting and --queues must have a number for each of at least two steps, smallest first")
	}
	for i := range waiting {
		if queues[i] < 1 || waiting[i] < max(queues[i], probe.MinBacklog) {
			return nil, fmt.Errorf("each step needs a queue, and at least %d waiting Workloads and one for each queue", probe.MinBacklog)
		}
		sizes = append(sizes, probe.Size{Waiting: waiting[i], Queues: queues[i]})
	}
	return sizes, nil
}

// target judges a row by its first and last figures.
type target struct {
	text  string
	isMet func(first, last float64) bool
}

func atMost(limit float64, unit string) target {
	return target{fmt.Sprintf("at most %g %s", limit, unit), func(_, last float64) bool { return last <= limit }}
}

func printGrowth(all []probe.GrowthFigures) {
	line := func(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
	each := func(cell func(probe.GrowthFigures) string) (cells []string) {
		for _, f := range all {
			cells = append(cells, cell(f))
		}
		return cells
	}
	row := func(name string, decimals int, t target, value func(probe.GrowthFigures) float64) {
		met := "no"
		if t.isMet(value(all[0]), value(all[len(all)-1])) {
			met = "yes"
		}
		cells := each(func(f probe.GrowthFigures) string { return fmt.Sprintf("%.*f", decimals, value(f)) })
		line(slices.Concat([]string{name}, cells, []string{t.text, met})...)
	}
	forTrees := func(name string, decimals int, t target, value func(probe.TreeFigures) float64) {
		row(name+": flat", decimals, t, func(f probe.GrowthFigures) float64 { return value(f.Flat) })
		row(name+": deep", decimals, t, func(f probe.GrowthFigures) float64 { return value(f.Deep) })
	}

	sizes := each(func(f probe.GrowthFigures) string {
		return fmt.Sprint(f.Waiting, " / ", f.Queues, " / ", f.Deep.Levels)
	})
	line(slices.Concat([]string{"Waiting / queues / levels of the deep tree"}, sizes, []string{"Target", "Met"})...)
	fmt.Println(strings.Repeat("|---", len(all)+3) + "|")
	doubles := target{"at most doubles", func(first, last float64) bool { return last <= 2*first }}
	forTrees("CPU per admission, many at once, ms", 1, doubles, func(f probe.TreeFigures) float64 { return ms(f.CPUEach) })
	forTrees("CPU per admission, one at a time, ms", 1, doubles, func(f probe.TreeFigures) float64 { return ms(f.CPUEachAlone) })
	row("Memory per waiting Workload, KiB", 1, atMost(15, "KiB"), func(f probe.GrowthFigures) float64 { return f.KiBEach })
	row("The same after a restart, KiB", 1, atMost(15, "KiB"), func(f probe.GrowthFigures) float64 { return f.KiBEachAfterRestart })
	row("Restart to the next admission, s", 1, atMost(15, "s"), func(f probe.GrowthFigures) float64 { return f.Restart.Seconds() })
	forTrees("High priority that fits, ms", 1, atMost(50, "ms"), func(f probe.TreeFigures) float64 { return ms(f.Fitting) })
	forTrees("High priority that preempts, ms", 1, atMost(50, "ms"), func(f probe.TreeFigures) float64 { return ms(f.Preempting) })
	constant := target{"does not grow", func(first, last float64) bool { return last <= first }}
	forTrees("Writes for one finish", 0, constant, func(f probe.TreeFigures) float64 { return float64(f.Writes) })
}
