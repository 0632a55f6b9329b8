package cli

import (
	"cmp"
	"runtime"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/build"
	"sluice.dev/sluice/internal/cli/output"
)

type version struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified,omitempty"`
	KueueAPI string `json:"kueueAPI"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand() *cobra.Command {
	var format output.Format
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  sluice version -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			info := build.Read()
			v := version{Version: "v" + build.Version, Commit: info.Commit, Modified: info.Modified, KueueAPI: info.Kueue, Go: runtime.Version(), Platform: build.Platform}
			return format.Print(command.OutOrStdout(), v, func(t *output.Terminal) {
				commit := cmp.Or(v.Commit, "unknown")
				if v.Modified {
					commit += ", modified"
				}
				t.Printf("Sluice:    %s\nCommit:    %s\nKueue API: %s\nGo:        %s %s\n", v.Version, commit, v.KueueAPI, v.Go, v.Platform)
			})
		},
	}
	format.AddFlag(command)
	return command
}
