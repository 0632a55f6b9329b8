// Package user is `sluice user`, which manages who may use a standalone server.
package user

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/users"
)

// NewCommand returns the command with its subcommands.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "user",
		Short: "Add, list and remove the users of a standalone server",
		Example: "  sluice user add ada --namespace vision\n" +
			"  sluice user list",
	}
	command.AddCommand(newAddCommand(), newListCommand(), newRemoveCommand())
	return command
}

// server is a standalone server, seen by an administrator.
type server struct {
	config *rest.Config
	client rest.Interface
	users  []users.User
}

func open(ctx context.Context, connection *connect.Server) (*server, error) {
	s := &server{config: connection.Config, client: connection.Kube.Discovery().RESTClient()}
	listed, err := send(ctx, s.client.Get().AbsPath(users.Path))
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s is not a standalone Sluice; in a cluster, bind its users to the roles sluice-member and sluice-queue-reader", s.config.Host)
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(listed, &s.users); err != nil {
		return nil, fmt.Errorf("reading the server's answer: %w", err)
	}
	return s, nil
}

// send keeps the server's own words for a refusal, which Raw alone would not.
func send(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	body, _ := result.Raw()
	return body, result.Error()
}

func newRemoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "remove NAME",
		Short: "Void a user's kubeconfig, at once and for good",
		Long: "Void every copy of a user's kubeconfig, and end their watches. Their Workloads stay.\n" +
			"Removing '" + users.Founder + "' voids admin.kubeconfig, and the server writes a new one at its next start.",
		Example: "  sluice user remove ada",
		Args:    cobra.ExactArgs(1),
	}
	flags := connect.AddServerFlags(command)
	command.ValidArgsFunction = completeUsers(flags)
	command.RunE = flags.RunE(func(command *cobra.Command, connection *connect.Server, args []string) error {
		s, err := open(command.Context(), connection)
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
	})
	return command
}

func completeUsers(flags *connect.Flags) cobra.CompletionFunc {
	return flags.Completion(func(ctx context.Context, connection *connect.Server) (names []string, err error) {
		s, err := open(ctx, connection)
		if err != nil {
			return nil, err
		}
		for _, u := range s.users {
			names = append(names, u.Name)
		}
		return names, nil
	})
}
