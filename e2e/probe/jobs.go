package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/probe"
)

func jobsCommand() *cobra.Command {
	command := &cobra.Command{Use: "jobs", Short: "Measure an attached Sluice and then Kueue with Jobs, and print the ratios", Args: cobra.NoArgs}
	count := command.Flags().IntP("count", "n", 1000, "Jobs in the burst")
	controllers := command.Flags().Bool("controller-manager", true, "run kube-controller-manager, which makes the Jobs' Pods")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *count < 1 {
			return fmt.Errorf("--count must be at least 1, not %d", *count)
		}
		ctx := command.Context()
		var figures [2]probe.JobFigures
		for i, install := range []func(context.Context, *lab.ControlPlane) error{start.attachSluice, start.installKueue} {
			err := withControlPlane(ctx, func(plane *lab.ControlPlane) (err error) {
				if err := install(ctx, plane); err != nil {
					return err
				}
				if *controllers {
					if err := plane.StartControllers(ctx); err != nil {
						return err
					}
				}
				time.Sleep(idleTime)
				figures[i], err = probe.LoadJobs(ctx, plane.Config, *count, plane.PIDs())
				return err
			})
			if err != nil {
				return err
			}
		}
		sluice, kueue, table := figures[0], figures[1], newComparison()
		table.more("Burst, Jobs started/s", sluice.Burst.PerSecond, kueue.Burst.PerSecond)
		table.less("Median latency, ms", ms(sluice.MedianLatency), ms(kueue.MedianLatency))
		table.less("99th percentile latency, ms", ms(sluice.Latency99), ms(kueue.Latency99))
		table.less("CPU for each in burst, ms", ms(sluice.Burst.CPUEach), ms(kueue.Burst.CPUEach))
		table.less("Peak RSS, MiB", sluice.PeakMiB, kueue.PeakMiB)
		return table.Flush()
	}
	return command
}
