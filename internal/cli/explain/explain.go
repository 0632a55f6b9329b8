package explain

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
)

// NewCommand returns `sluice explain`.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "explain NAME | job/NAME | pod/NAME",
		Short: "Say why a Workload waits, when it will start, and what would let it",
		Long: "Say why a Workload waits: its place in line, what each stage says about each flavor, who holds what it needs,\n" +
			"and why it does not preempt them. If those ahead declare a maximum time, it gives an estimated start.\n" +
			"Each remedy that it offers has been tried on a copy of the scheduler's state.",
		Example: "  # Why does this Workload wait?\n" +
			"  sluice explain train\n\n" +
			"  # The same for a Job's Workload\n" +
			"  sluice explain job/train -n research\n\n" +
			"  # For a script\n" +
			"  sluice explain train -o json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one Workload, or job/NAME, not %d; 'sluice list' shows them", len(args))
			}
			return nil
		},
	}
	flags := connect.AddFlags(command)
	var format output.Format
	format.AddFlag(command)
	command.ValidArgsFunction = flags.Workloads
	command.RunE = flags.RunE(func(command *cobra.Command, server *connect.Server, args []string) error {
		found, err := server.FindWorkloads(command.Context(), args[0])
		if err != nil {
			return err
		}
		explanation, err := Fetch(command.Context(), server.Config, server.Namespace, found[0].Name)
		if err != nil {
			return err
		}
		return format.Print(command.OutOrStdout(), explanation, func(t *output.Terminal) {
			report := Report{Terminal: t, Now: explanation.CreationTimestamp.Time, Namespace: server.Namespace}
			report.Outlook(explanation.Name, explanation.Status)
		})
	})
	return command
}
