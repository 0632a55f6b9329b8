// Package status is `sluice status` and `sluice list`, which show an overview in a terminal.
package status

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/overview"
)

// NewCommand returns `sluice status`.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status [COHORT | CLUSTERQUEUE]",
		Short: "Show the queues, and how much of their quota is in use",
		Long: "Show the tree of cohorts and ClusterQueues, with what each uses of its nominal quota, what it borrows, and how many Workloads run and wait. Tenant quotas and node groups follow.\n" +
			"With --namespace, only that namespace's LocalQueues and tenant quotas are shown.",
		Example: "  sluice status\n" +
			"  sluice status research --watch\n" +
			"  sluice status -o json | jq .waiting",
		Args: cobra.MaximumNArgs(1),
	}
	var r reporter
	r.addFlags(command)
	flags := connect.AddOverviewFlags(command)
	command.ValidArgsFunction = flags.Completion(namesInTree)
	command.RunE = flags.RunE(func(command *cobra.Command, server *connect.Server, args []string) error {
		var options overview.Options
		if server.NamespaceGiven {
			options.Namespace = server.Namespace
		}
		return r.run(command, server, options, func(view *overview.Overview) (report, error) {
			if len(args) == 0 {
				return tree{view}, nil
			}
			return subtree(view, args[0])
		})
	})
	return command
}

func allCohorts(roots []*overview.Cohort) (all []*overview.Cohort) {
	for _, c := range roots {
		all = append(append(all, c), allCohorts(c.Cohorts)...)
	}
	return all
}

func namesInTree(ctx context.Context, server *connect.Server) (names []string, err error) {
	view, err := overview.Load(ctx, server, overview.Options{})
	if err != nil {
		return nil, err
	}
	for _, c := range allCohorts(view.Cohorts) {
		names = append(names, c.Name)
	}
	for _, q := range view.AllClusterQueues() {
		names = append(names, q.Name)
	}
	return names, nil
}

// subtree has both a cohort and a ClusterQueue that share the name, unless one has the other.
func subtree(view *overview.Overview, name string) (report, error) {
	part := &overview.Overview{Cohorts: []*overview.Cohort{}, ClusterQueues: []*overview.ClusterQueue{}, TenantQuotas: []overview.TenantQuota{}, Notes: view.Notes}
	for _, c := range allCohorts(view.Cohorts) {
		if c.Name == name {
			part.Cohorts, part.Counts = append(part.Cohorts, c), c.Counts
		}
	}
	for _, q := range view.AllClusterQueues() {
		if q.Name == name && !slices.Contains(part.AllClusterQueues(), q) {
			part.ClusterQueues = append(part.ClusterQueues, q)
			part.Add(q.Counts)
		}
	}
	if len(part.Cohorts)+len(part.ClusterQueues) == 0 {
		return nil, fmt.Errorf("there is no cohort or ClusterQueue %q; 'sluice status' shows them all", name)
	}
	return tree{part}, nil
}
