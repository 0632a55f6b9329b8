// Package admin is what the commands that change a cluster on an administrator's behalf have in common.
package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/host"
)

// Bind gives a command its flags, and has it run on the cluster that they name.
func Bind(command *cobra.Command, run func(context.Context, *Cluster, *Console) error) {
	flags := command.Flags()
	// The context's namespace is where the user works, which says nothing about where Sluice is.
	namespace := flags.StringP("namespace", "n", host.DefaultNamespace, "Sluice's own namespace.")
	yes := flags.BoolP("yes", "y", false, "Go ahead without asking.")
	timeout := flags.Duration("timeout", 10*time.Minute, "How long to wait for any one thing.")
	command.PreRunE = func(*cobra.Command, []string) error {
		if faults := validation.IsDNS1123Label(*namespace); len(faults) > 0 {
			return fmt.Errorf("--namespace %q: %s", *namespace, strings.Join(faults, "; "))
		}
		if *timeout <= 0 {
			return errors.New("--timeout must be more than 0")
		}
		return nil
	}
	connection := connect.AddServerFlags(command).ClusterOnly()
	connect.CompleteFlag(command, "namespace", connection.Namespaces)
	command.RunE = connection.RunE(func(command *cobra.Command, server *connect.Server, _ []string) error {
		client, err := newDynamicClient(server.Config)
		if err != nil {
			return err
		}
		return run(command.Context(),
			&Cluster{Address: server.Config.Host, Namespace: *namespace, Typed: server.Kube, Dynamic: client},
			&Console{in: command.InOrStdin(), out: command.OutOrStdout(), yes: *yes, timeout: *timeout})
	})
}
