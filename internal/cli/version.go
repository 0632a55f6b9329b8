package cli

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/build"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			info := build.Read()
			commit := cmp.Or(info.Commit, "unknown")
			if info.Modified {
				commit += ", modified"
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "Sluice:    v%s\nCommit:    %s\nKueue API: %s\nGo:        %s %s\n",
				build.Version, commit, info.Kueue, runtime.Version(), build.Platform)
			return err
		},
	}
}
