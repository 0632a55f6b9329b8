package user

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/users"
)

// addition is the flags of `sluice user add`.
type addition struct {
	users.User
	file, address string
}

func newAddCommand() *cobra.Command {
	var a addition
	command := &cobra.Command{
		Use:   "add NAME (--namespace NAMESPACE... | --admin | --agent-of CLUSTER)",
		Short: "Add a user, and write their kubeconfig",
		Long: "Add a member of some namespaces, an administrator, or the agent of a member cluster, and write their kubeconfig.\n" +
			"The server keeps no copy of it. To replace it or change what a user may do, remove them and add them again.",
		Example: "  sluice user add ada --namespace vision --priority-class urgent\n" +
			"  sluice user add grace --admin --address https://gpu-box.example.com:10351",
		Args: cobra.ExactArgs(1),
	}
	flags := command.Flags()
	flags.BoolVar(&a.Admin, "admin", false, "Make an administrator, who may do anything.")
	flags.StringSliceVarP(&a.Namespaces, "namespace", "n", nil, "Make a member of this `NAMESPACE`. May be repeated.")
	flags.StringSliceVar(&a.PriorityClasses, "priority-class", nil, "Let the member use the WorkloadPriorityClass of this `NAME`. May be repeated.")
	flags.StringVar(&a.AgentOf, "agent-of", "", "Make the agent of the MemberCluster of this `NAME`, who sees only that cluster's work.")
	flags.StringVar(&a.file, "file", "", "`FILE` to write the kubeconfig to, or - for standard output. (default NAME.kubeconfig)")
	flags.StringVar(&a.address, "address", "", "`URL` at which the user reaches the server. (default the one in your kubeconfig)")
	command.MarkFlagsOneRequired("admin", "namespace", "agent-of")
	connection := connect.AddServerFlags(command)
	connect.CompleteFlag(command, "namespace", connection.Namespaces)
	connect.CompleteFlag(command, "priority-class", connection.PriorityClasses)
	command.RunE = connection.RunE(func(command *cobra.Command, connection *connect.Server, args []string) error {
		a.Name = args[0]
		return a.run(command, connection)
	})
	return command
}

func (a addition) run(command *cobra.Command, connection *connect.Server) error {
	ctx := command.Context()
	if errs := a.Validate(); len(errs) > 0 {
		return errs.ToAggregate()
	}
	s, err := open(ctx, connection)
	if err != nil {
		return err
	}
	if a.address != "" {
		if err := s.checkAddress(ctx, a.address); err != nil {
			return fmt.Errorf("--address: %w", err)
		}
	}
	if a.file = cmp.Or(a.file, a.Name+".kubeconfig"); a.file == "-" {
		err = a.add(ctx, s, command.OutOrStdout())
	} else if err = a.addToFile(ctx, s); err == nil {
		fmt.Fprintf(command.OutOrStdout(), "Added %s, and wrote %s. It holds their key: hand it over privately.\n", a.Name, a.file)
	}
	if err != nil {
		return err
	}
	s.warnOfMissing(ctx, command.ErrOrStderr(), "namespace", "/api/v1/namespaces", a.Namespaces)
	s.warnOfMissing(ctx, command.ErrOrStderr(), "WorkloadPriorityClass", "/apis/"+kueue.GroupVersion.String()+"/workloadpriorityclasses", a.PriorityClasses)
	return nil
}

// addToFile creates the file first, so that a user is not added whose key has nowhere to go.
func (a addition) addToFile(ctx context.Context, s *server) error {
	file, err := os.OpenFile(a.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; delete it, or name another with --file", a.file)
	} else if err != nil {
		return err
	}
	if err := errors.Join(a.add(ctx, s, file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(a.file))
	}
	return nil
}

func (a addition) add(ctx context.Context, s *server, out io.Writer) error {
	request, err := json.Marshal(a.User)
	if err != nil {
		return err
	}
	reply, err := send(ctx, s.client.Post().AbsPath(users.Path).Body(request))
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("there is a user %s; to replace their kubeconfig, first run 'sluice user remove %[1]s'", a.Name)
	} else if err != nil {
		return err
	}
	if err := a.writeKubeconfig(reply, cmp.Or(a.address, s.config.Host), out); err != nil {
		return fmt.Errorf("%s was added, but has no kubeconfig, so remove them and try again: %w", a.Name, err)
	}
	return nil
}

func (a addition) writeKubeconfig(reply []byte, address string, out io.Writer) error {
	var credentials users.Credentials
	if err := json.Unmarshal(reply, &credentials); err != nil {
		return err
	}
	text, err := credentials.Kubeconfig(a.User, address)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func isPortOrEmpty(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

// checkAddress looks at the certificate on the administrator's own connection: the address may not be reachable from here.
func (s *server) checkAddress(ctx context.Context, address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.RawQuery != "" || !isPortOrEmpty(parsed.Port()) {
		return fmt.Errorf("%q is not a URL such as https://gpu-box.example.com:10351", address)
	}
	client, err := rest.HTTPClientFor(s.config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.client.Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.TLS != nil && response.TLS.PeerCertificates[0].VerifyHostname(parsed.Hostname()) != nil {
		return fmt.Errorf("the server's certificate does not name %s; restart it with --tls-san %[1]s", parsed.Hostname())
	}
	return nil
}

func (s *server) warnOfMissing(ctx context.Context, out io.Writer, kind, path string, names []string) {
	for _, name := range names {
		if _, err := send(ctx, s.client.Get().AbsPath(path, name)); apierrors.IsNotFound(err) {
			fmt.Fprintf(out, "Warning: there is no %s %s yet.\n", kind, name)
		}
	}
}
