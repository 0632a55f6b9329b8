package cli

import (
	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/config"
)

func newConfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "config",
		Short: "Work with Configuration files",
		// Cobra checks the arguments only of a command that runs. Otherwise a mistyped subcommand would succeed.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newConfigPrintCommand())
	return command
}

func newConfigPrintCommand() *cobra.Command {
	var options config.Options
	command := &cobra.Command{
		Use:   "print",
		Short: "Print the effective settings, without starting a server",
		Long: "Print the settings that 'sluice serve' would run with, as a Configuration with the defaults filled in.\n" +
			"Settings without effect are left out, and named on standard error.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, warnings, err := options.Load()
			if err != nil {
				return err
			}
			warnings.Log(klog.FromContext(command.Context()))
			return settings.Print(command.OutOrStdout())
		},
	}
	options.AddFlags(command.Flags())
	command.Flags().SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	return command
}
