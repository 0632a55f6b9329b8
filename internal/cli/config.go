package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/clientcmd"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
)

func newConfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "config",
		Short:   "Work with Configuration files",
		Example: "  sluice config print --config sluice.yaml",
	}
	command.AddCommand(newConfigPrintCommand())
	return command
}

func newConfigPrintCommand() *cobra.Command {
	var options config.Options
	var kubeconfig string
	format := output.YAML
	command := &cobra.Command{
		Use:   "print",
		Short: "Print the effective settings, without starting a server",
		Long: "Print the settings that 'sluice serve' would run with, as a Configuration with the defaults filled in.\n" +
			"Settings without effect are left out, and named on standard error.",
		Example: "  sluice config print\n" +
			"  sluice config print --config sluice.yaml -o json",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, warnings, err := options.Load()
			if err != nil {
				return err
			}
			warnings.Log(klog.FromContext(command.Context()))
			if kubeconfig != "" {
				kubernetes, err := hostVersion(command.Context(), kubeconfig)
				if err != nil {
					return fmt.Errorf("--kubeconfig: %w", err)
				}
				settings = settings.ForHost(kubernetes)
			}
			var file bytes.Buffer
			if err := settings.Print(&file); err != nil {
				return err
			}
			document, err := yaml.YAMLToJSON(file.Bytes())
			if err != nil {
				return err
			}
			return format.Encode(command.OutOrStdout(), json.RawMessage(document))
		},
	}
	format.AddFlag(command)
	options.AddFlags(command.Flags())
	command.Flags().StringVar(&kubeconfig, "kubeconfig", "", "`FILE` that names the host, whose version gives clusterAutoscaler.image its default.")
	command.Flags().SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	return command
}

func hostVersion(ctx context.Context, kubeconfig string) (*utilversion.Version, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	return host.VersionOf(ctx, config)
}
