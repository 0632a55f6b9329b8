package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/master"
)

func newServeCommand() *cobra.Command {
	options := master.NewOptions()
	// A program that embeds Sluice has to ask for this.
	options.Host.InCluster = true
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the API server, the controllers and the scheduler",
		Long: "Run the API server, the controllers and the scheduler, with all data in one directory.\n" +
			"With --kubeconfig, or in a pod, it attaches to a cluster. Otherwise it stands alone.\n" +
			"Once it is ready, it prints the line that points kubectl at it. Logs go to standard error.",
		Example: "  # Stand alone, with the queues in a folder.\n" +
			"  sluice serve --manifests queues/\n\n" +
			"  # Attach to a cluster on this machine.\n" +
			"  sluice serve --kubeconfig ~/.kube/config --advertise-host localhost",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return serve(command, options) },
	}

	var sections cliflag.NamedFlagSets
	options.AddFlags(sections.FlagSet("server"))
	logging := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(logging)
	sections.FlagSet("logging").AddGoFlagSet(logging)
	for _, flags := range sections.FlagSets {
		flags.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
		command.Flags().AddFlagSet(flags)
	}
	command.Flags().SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	command.SetUsageFunc(func(command *cobra.Command) error {
		fmt.Fprintf(command.OutOrStderr(), "Usage:\n  %s\n\nExamples:\n%s\n", command.UseLine(), command.Example)
		cliflag.PrintSections(command.OutOrStderr(), sections, helpWidth())
		return nil
	})
	return command
}

func serve(command *cobra.Command, options *master.Options) error {
	if err := checkLogFlags(command.Flags()); err != nil {
		return err
	}
	config, err := options.Config()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once, which loses nothing either.
	context.AfterFunc(ctx, stop)

	m, err := config.Start(ctx)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	go tendHeap(ctx)
	if path := m.Kubeconfig(); path != "" {
		fmt.Fprintln(command.OutOrStdout(), "export KUBECONFIG="+shellescape.Quote(path))
	}
	return m.Wait()
}

// checkLogFlags refuses the flags for log files while klog would ignore them.
func checkLogFlags(flags *pflag.FlagSet) error {
	for _, name := range []string{"log-dir", "log-file", "log-file-max-size", "alsologtostderr", "alsologtostderrthreshold", "one-output", "skip-log-headers"} {
		if flags.Changed(name) && flags.Lookup("logtostderr").Value.String() == "true" {
			return fmt.Errorf("--%s has no effect without --logtostderr=false", name)
		}
	}
	return nil
}
