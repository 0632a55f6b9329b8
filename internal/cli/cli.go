// Package cli is the sluice command.
package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/agent"
	"sluice.dev/sluice/internal/cli/cancel"
	"sluice.dev/sluice/internal/cli/dashboard"
	"sluice.dev/sluice/internal/cli/database"
	"sluice.dev/sluice/internal/cli/estimator"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/explain"
	"sluice.dev/sluice/internal/cli/initialize"
	"sluice.dev/sluice/internal/cli/migrate"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/run"
	"sluice.dev/sluice/internal/cli/status"
	"sluice.dev/sluice/internal/cli/try"
	"sluice.dev/sluice/internal/cli/uninstall"
	"sluice.dev/sluice/internal/cli/user"
)

// kubectl looks for these two programs in PATH, to run a plugin and to complete its arguments.
const (
	pluginProgram     = "kubectl-sluice"
	completionProgram = "kubectl_complete-sluice"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	defer klog.Flush()
	name, args := programName("sluice"), os.Args[1:]
	switch filepath.Base(os.Args[0]) {
	case completionProgram:
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
		fallthrough
	case pluginProgram:
		name = "kubectl sluice"
	}
	root := newRoot(name)
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if command == root {
		err = pointToHelp(root, err)
	}
	code, err := exit.Of(err)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", output.SafeLines(name.in(strings.TrimSpace(err.Error()))))
	}
	return code
}

func newRoot(name programName) *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Job queues and quotas for Kubernetes, in one binary",
		Example: "  sluice status\n" +
			"  sluice list --watch\n" +
			"  sluice cancel job/train",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: string(name)},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Work with queues",
		run.NewCommand(),
		status.NewCommand(),
		status.NewListCommand(),
		explain.NewCommand(),
		try.NewCommand(),
		cancel.NewCommand(),
		dashboard.NewCommand(),
	)
	group("Set up",
		newServeCommand(),
		agent.NewCommand(),
		initialize.NewCommand(),
		newConfigCommand(),
		user.NewCommand(),
		migrate.NewCommand(),
		uninstall.NewCommand(),
		estimator.NewCommand(),
	)
	group("Look after the data", database.NewCommands()...)
	root.AddCommand(newVersionCommand(), newOptionsTopic())
	addHelp(root, name)
	return root
}
