package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/probe"
)

// idleTime lets a server finish starting before its idle memory is read.
const idleTime = 5 * time.Second

func loadCommand() *cobra.Command {
	command := &cobra.Command{Use: "load", Short: "Measure Sluice and then Kueue, and print the ratios", Args: cobra.NoArgs}
	count := command.Flags().IntP("count", "n", 3000, "Workloads in each of burst and churn")
	onEtcd := command.Flags().Bool("etcd", false, "also measure Sluice on etcd, with etcd's CPU and memory")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *count < 1 {
			return fmt.Errorf("--count must be at least 1, not %d", *count)
		}
		all := []server{start.withSluice, start.withKueue}
		if *onEtcd {
			all = append(all, start.withSluiceOnEtcd)
		}
		figures := make([]probe.Figures, len(all))
		for i, with := range all {
			err := with(command.Context(), func(config *rest.Config, pids []int) (err error) {
				time.Sleep(idleTime)
				figures[i], err = probe.Load(command.Context(), config, *count, pids)
				return err
			})
			if err != nil {
				return err
			}
		}
		if err := printComparison(figures[0], figures[1]); err != nil || !*onEtcd {
			return err
		}
		fmt.Println("\nOn etcd:")
		return printComparison(figures[2], figures[1])
	}
	return command
}

func printComparison(sluice, kueue probe.Figures) error {
	table := newComparison()
	table.more("Burst, admissions/s", sluice.Burst.PerSecond, kueue.Burst.PerSecond)
	table.more("Churn, admissions/s", sluice.Churn.PerSecond, kueue.Churn.PerSecond)
	table.less("Median latency, ms", ms(sluice.MedianLatency), ms(kueue.MedianLatency))
	table.less("99th percentile latency, ms", ms(sluice.Latency99), ms(kueue.Latency99))
	table.less("CPU for each in burst, ms", ms(sluice.Burst.CPUEach), ms(kueue.Burst.CPUEach))
	table.less("CPU for each in churn, ms", ms(sluice.Churn.CPUEach), ms(kueue.Churn.CPUEach))
	table.less("Idle RSS, MiB", sluice.IdleMiB, kueue.IdleMiB)
	table.less("Peak RSS, MiB", sluice.PeakMiB, kueue.PeakMiB)
	return table.Flush()
}
