// Probe compares Sluice with a real Kueue. It starts both itself, from the programs that make installs.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/probe"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := &cobra.Command{Use: "probe", Short: "Compare Sluice with a real Kueue", SilenceUsage: true}
	root.AddCommand(loadCommand(), idleCommand(), baselineCommand(), jobsCommand(), quotasCommand(), growthCommand(), generateCommand(), recordCommand(), replayCommand(), judgeCommand())
	err := root.ExecuteContext(ctx)
	if stop(); err != nil {
		os.Exit(1)
	}
}

func printLines[T any](values []T) error {
	for _, value := range values {
		if err := json.NewEncoder(os.Stdout).Encode(value); err != nil {
			return err
		}
	}
	return nil
}

func generateCommand() *cobra.Command {
	command := &cobra.Command{Use: "generate", Short: "Print random scenarios", Args: cobra.NoArgs}
	seed := command.Flags().Uint64("seed", 1, "seed of the first scenario")
	count := command.Flags().Uint64P("count", "n", 60, "scenarios")
	steps := command.Flags().Int("steps", 16, "steps in each")
	var policies probe.Policies
	command.Flags().BoolVar(&policies.Preemption, "preemption", false, "give the queues preemption policies")
	command.Flags().BoolVar(&policies.FairSharing, "fair-sharing", false, "give the queues and cohorts weights")
	command.RunE = func(*cobra.Command, []string) error {
		var scenarios []probe.Scenario
		for i := range *count {
			scenarios = append(scenarios, probe.Generate(fmt.Sprintf("s%03d", *seed+i), *seed+i, *steps, policies))
		}
		return printLines(scenarios)
	}
	return command
}

func recordCommand() *cobra.Command {
	command := &cobra.Command{Use: "record FILE", Short: "Print scenarios with Kueue's outcomes, cut where they vary", Args: cobra.ExactArgs(1)}
	times := command.Flags().Int("times", 3, "how often to record")
	quiet := command.Flags().Duration("quiet", 2500*time.Millisecond, "a step has settled when no Workload changes for this long")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		scenarios, err := probe.ReadLines[probe.Scenario](args[0])
		for i := 0; i < *times && err == nil; i++ {
			err = start.withKueue(ctx, func(config *rest.Config, _ []int) error { return probe.Record(ctx, config, scenarios, *quiet) })
		}
		if err != nil {
			return err
		}
		return printLines(scenarios)
	}
	return command
}

func replayCommand() *cobra.Command {
	command := &cobra.Command{Use: "replay FILE", Short: "Compare Sluice with recorded scenarios", Args: cobra.ExactArgs(1)}
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		scenarios, err := probe.ReadLines[probe.Scenario](args[0])
		if err != nil {
			return err
		}
		return start.withSluice(command.Context(), func(config *rest.Config, _ []int) error {
			differences, err := probe.Replay(command.Context(), config, scenarios)
			for _, difference := range differences {
				fmt.Println(difference)
			}
			if err == nil && len(differences) > 0 {
				err = fmt.Errorf("%d of %d scenarios disagree", len(differences), len(scenarios))
			}
			return err
		})
	}
	return command
}

func judgeCommand() *cobra.Command {
	command := &cobra.Command{Use: "judge FILE", Short: "Print objects with Kueue's verdicts and defaults", Args: cobra.ExactArgs(1)}
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		cases, err := probe.ReadLines[probe.ObjectCase](args[0])
		if err != nil {
			return err
		}
		return start.withKueue(command.Context(), func(config *rest.Config, _ []int) error {
			c, err := probe.Connect(command.Context(), config, "probe-objects")
			for i := 0; i < len(cases) && err == nil; i++ {
				cases[i].Answer, err = c.Judge(command.Context(), cases[i].Object)
			}
			if err != nil {
				return err
			}
			return printLines(cases)
		})
	}
	return command
}
