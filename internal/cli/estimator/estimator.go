// Package estimator is `sluice estimator`.
package estimator

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/estimator"
	"sluice.dev/sluice/internal/nodefit"
)

type options struct {
	bindAddress string
	port        uint16
	credentials estimator.Credentials
}

// NewCommand returns `sluice estimator`.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "estimator",
		Short: "Tell a manager how many pods fit on this member cluster's nodes",
		Long: "Answer a manager's questions of how many pods fit on the nodes of a member cluster, over mutual TLS.\n" +
			"It only reads: Nodes, Pods and storage objects, with the kubeconfig or as its pod's ServiceAccount.\n" +
			"Once it knows them all, it listens and prints its address.",
		Example: "  sluice estimator --kubeconfig east.kubeconfig --tls-cert-file east.crt --tls-private-key-file east.key --client-ca-file ca.crt",
		Args:    cobra.NoArgs,
	}
	var o options
	flags := command.Flags()
	flags.StringVar(&o.bindAddress, "bind-address", "0.0.0.0", "`IP` address to listen on.")
	flags.Uint16Var(&o.port, "secure-port", config.EstimatorPort, "`PORT` to serve HTTPS on; 0 for any free one.")
	flags.StringVar(&o.credentials.CertFile, "tls-cert-file", "", "`FILE` with a certificate for the name PREFIX-MEMBER, such as karmada-scheduler-estimator-east.")
	flags.StringVar(&o.credentials.KeyFile, "tls-private-key-file", "", "`FILE` with that certificate's key.")
	flags.StringVar(&o.credentials.CAFile, "client-ca-file", "", "`FILE` with the authorities that verify the manager.")
	for _, name := range []string{"tls-cert-file", "tls-private-key-file", "client-ca-file"} {
		cobra.CheckErr(command.MarkFlagRequired(name))
	}
	command.RunE = connect.AddServerFlags(command).ClusterOnly().RunE(o.run)
	return command
}

func (o *options) run(command *cobra.Command, member *connect.Server, _ []string) error {
	ip, err := netip.ParseAddr(o.bindAddress)
	if err != nil {
		return fmt.Errorf("--bind-address: %q is not an IP address", o.bindAddress)
	}
	if _, err := o.credentials.Load(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	plugins, warning := nodefit.Plugins(os.Getenv)
	if warning != nil {
		klog.InfoS("Volume limits keep their defaults", "reason", warning)
	}
	server := estimator.NewServer(plugins)
	if err := server.Follow(ctx, member.Kube); err != nil {
		if ctx.Err() != nil {
			return nil // It was told to stop.
		}
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(ip, o.port).String())
	if err != nil {
		return err
	}
	fmt.Fprintln(command.OutOrStdout(), "Listening on", listener.Addr())
	return server.Serve(ctx, listener, o.credentials)
}
