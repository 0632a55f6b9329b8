package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/probe"
)

// idleTime lets a server finish starting before its idle memory is read.
const idleTime = 5 * time.Second

// subject is a server, and its figures in each run.
type subject struct {
	name string
	with server
	runs []probe.Figures
}

func loadCommand() *cobra.Command {
	command := &cobra.Command{Use: "load", Short: "Measure Sluice and Kueue in turn, and print the ratios", Args: cobra.NoArgs}
	count := command.Flags().IntP("count", "n", 3000, "Workloads in each of burst and churn")
	runs := command.Flags().Int("runs", 1, "how often to measure each server, afresh")
	attached := command.Flags().Bool("attached", false, "also measure Sluice through a control plane, with that one's CPU and memory")
	onEtcd := command.Flags().Bool("etcd", false, "also measure Sluice on etcd, with etcd's CPU and memory")
	chart := command.Flags().String("chart", "", "an SVG file to draw the medians in")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *count < 1 || *runs < 1 {
			return errors.New("--count and --runs must be at least 1")
		}
		subjects := []*subject{{name: "Sluice", with: start.withSluice}}
		if *attached {
			subjects = append(subjects, &subject{name: "Sluice attached", with: start.withAttachedSluice})
		}
		if *onEtcd {
			subjects = append(subjects, &subject{name: "Sluice on etcd", with: start.withSluiceOnEtcd})
		}
		subjects = append(subjects, &subject{name: "Kueue", with: start.withKueue})
		// Taking turns spreads a slow spell of the machine over all of them.
		for range *runs {
			for _, s := range subjects {
				if err := s.measure(command.Context(), *count); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
			}
		}
		printFigures(os.Stdout, subjects)
		if *chart == "" {
			return nil
		}
		return writeChart(*chart, subjects)
	}
	return command
}

func (s *subject) measure(ctx context.Context, count int) error {
	return s.with(ctx, func(config *rest.Config, pids []int) error {
		time.Sleep(idleTime)
		figures, err := probe.Load(ctx, config, count, pids)
		s.runs = append(s.runs, figures)
		return err
	})
}
