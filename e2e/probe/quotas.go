package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/probe"
)

func quotasCommand() *cobra.Command {
	command := &cobra.Command{Use: "quotas", Short: "Measure a ClusterResourceQuota, beside the host's own ResourceQuota", Args: cobra.NoArgs}
	var size probe.QuotaLoad
	command.Flags().IntVar(&size.Namespaces, "namespaces", 1000, "namespaces under the quota")
	command.Flags().IntVar(&size.Pods, "pods", 10_000, "Pods in them")
	command.Flags().IntVarP(&size.Count, "count", "n", 1500, "creates in each timed phase")
	command.Flags().IntVar(&size.Clients, "clients", 32, "concurrent clients")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if size.Namespaces < 10 || size.Count < 10 || size.Pods < 2*size.Count || size.Clients < 1 {
			return errors.New("--namespaces and --count must be at least 10, --pods at least twice --count, and --clients at least 1")
		}
		ctx := command.Context()
		return withControlPlane(ctx, func(plane *lab.ControlPlane) error {
			sluice, err := plane.LaunchSluice(ctx, sluiceBinary, 0)
			if err != nil {
				return err
			}
			if err := errors.Join(plane.AwaitSluice(ctx, sluice), plane.StartControllers(ctx)); err != nil {
				return err
			}
			figures, err := probe.LoadQuotas(ctx, plane.Config, size, sluice.PID())
			if err != nil {
				return err
			}
			return printQuotaFigures(figures)
		})
	}
	return command
}

func printQuotaFigures(f probe.QuotaFigures) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "Sluice's CPU, ms\t%d namespaces\t%d namespaces\n", f.Few.Namespaces, f.Many.Namespaces)
	fmt.Fprintf(table, "  for a refused create\t%.2f\t%.2f\n", ms(f.Few.Refused), ms(f.Many.Refused))
	fmt.Fprintf(table, "  for an allowed one, with its watch event and status\t%.2f\t%.2f\n", ms(f.Few.Allowed), ms(f.Many.Allowed))
	fmt.Fprintf(table, "Until the status is true, ms\tmedian %.0f\tlongest %.0f\n", ms(f.MedianLag), ms(f.LongestLag))
	fmt.Fprintln(table, "Pods created in one namespace\tper second\t409s")
	fmt.Fprintf(table, "  under no quota\t%.0f\t%d\n", f.Unlimited.PerSecond, f.Unlimited.Conflicts)
	fmt.Fprintf(table, "  under the ClusterResourceQuota\t%.0f\t%d\n", f.Sluice.PerSecond, f.Sluice.Conflicts)
	fmt.Fprintf(table, "  under a ResourceQuota of the host\t%.0f\t%d\n", f.Host.PerSecond, f.Host.Conflicts)
	fmt.Fprintf(table, "Sluice's peak RSS, MiB\t%.0f\n", f.PeakMiB)
	return table.Flush()
}
