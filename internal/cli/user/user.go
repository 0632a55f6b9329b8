// Package user is `sluice user`, which manages who may use a standalone server.
package user

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/internal/users"
)

// NewCommand returns the command with its subcommands.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "user",
		Short: "Add, list and remove the users of a standalone server",
		// Cobra checks the arguments only of a command that runs. Otherwise a mistyped subcommand would succeed.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	c := new(connection)
	command.PersistentFlags().StringVar(&c.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "`FILE` with an administrator's credentials. (default as for kubectl)")
	command.PersistentFlags().StringVar(&c.overrides.CurrentContext, clientcmd.FlagContext, "", "`NAME` of the kubeconfig's context to use.")
	command.AddCommand(newAddCommand(c), newListCommand(c), newRemoveCommand(c))
	return command
}

// connection is the flags that name a server.
type connection struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// server is a standalone server, seen by an administrator.
type server struct {
	config *rest.Config
	client rest.Interface
	// listed is its users, as JSON.
	listed []byte
}

func (c *connection) open(ctx context.Context) (*server, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no server is named: pass --kubeconfig, or set KUBECONFIG as 'sluice serve' says")
	} else if err != nil {
		return nil, err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	s := &server{config: config, client: client.RESTClient()}
	s.listed, err = send(ctx, s.client.Get().AbsPath(users.Path))
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s is not a standalone Sluice; in a cluster, bind its users to the roles sluice-member and sluice-queue-reader", config.Host)
	case apierrors.IsUnauthorized(err):
		return nil, fmt.Errorf("%s does not accept this kubeconfig: its user was removed, or it is another server's", config.Host)
	}
	return s, err
}

// send keeps the server's own words for a refusal, which Raw alone would not.
func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

func newRemoveCommand(c *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Void a user's kubeconfig, at once and for good",
		Long: "Void every copy of a user's kubeconfig, and end their watches. Their Workloads stay.\n" +
			"Removing '" + users.Founder + "' voids admin.kubeconfig, and the server writes a new one at its next start.",
		Example: "  sluice user remove ada",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			s, err := c.open(command.Context())
			if err != nil {
				return err
			}
			// Name refuses what would change the path.
			if _, err := send(command.Context(), s.client.Delete().AbsPath(users.Path).Name(args[0])); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Removed %s.\n", args[0])
			if args[0] == users.Founder {
				fmt.Fprintln(command.OutOrStdout(), "Restart the server to get a new admin.kubeconfig.")
			}
			return nil
		},
	}
}
