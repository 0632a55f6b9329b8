// Package cli is the sluice command.
package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/database"
	"sluice.dev/sluice/internal/cli/migrate"
	"sluice.dev/sluice/internal/cli/uninstall"
	"sluice.dev/sluice/internal/cli/user"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	defer klog.Flush()
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Job queues and quotas for Kubernetes, in one binary",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.AddCommand(newServeCommand(), newConfigCommand(), user.NewCommand(), migrate.NewCommand(), uninstall.NewCommand(), newVersionCommand())
	root.AddCommand(database.NewCommands()...)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		return 1
	}
	return 0
}
