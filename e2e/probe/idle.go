package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/probe"
)

func idleCommand() *cobra.Command {
	command := &cobra.Command{Use: "idle", Short: "Measure the start of a standalone Sluice, and what it uses with no work", Args: cobra.NoArgs}
	period := command.Flags().Duration("for", 30*time.Second, "how long to look")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		began := time.Now()
		return start.withSluice(command.Context(), func(_ *rest.Config, pids []int) error {
			ready := time.Since(began)
			time.Sleep(idleTime)
			idle, err := probe.WatchIdle(pids[0], *period)
			if err == nil {
				fmt.Printf("Ready after %.2f s. Idle for %s: %.0f MiB, %.2f%% of a core, %d bytes written to disk.\n",
					ready.Seconds(), period, idle.ResidentMiB, 100*idle.Cores, idle.Written)
			}
			return err
		})
	}
	return command
}
