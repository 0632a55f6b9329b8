// Package dashboard is `sluice dashboard`: a live page of the queues, served on loopback.
//
// The process follows the server with the caller's credentials and keeps the history. The page, in page/, asks it
// for no more than it has room to show.
package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/explain"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

type options struct {
	port uint16
	open bool
}

// NewCommand returns `sluice dashboard`.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Show the queues live in a browser",
		Long: "Serve a page on 127.0.0.1 that shows the cohort tree, running and waiting work, charts, tenant quotas, and\n" +
			"why any Workload waits. It reads with your credentials and changes nothing. The link that it prints holds\n" +
			"a token: whoever has that, and can reach the port, sees what you see.",
		Example: "  # Print the link, and open it.\n" +
			"  sluice dashboard --open\n\n" +
			"  # On a remote machine, for: ssh -L 10352:127.0.0.1:10352 gpu-box\n" +
			"  sluice dashboard --port 10352",
		Args: cobra.NoArgs,
	}
	command.Flags().Uint16Var(&o.port, "port", 0, "The port on 127.0.0.1; a free one by default")
	command.Flags().BoolVar(&o.open, "open", false, "Open the page in the default browser")
	command.RunE = connect.AddOverviewFlags(command).RunE(o.run)
	return command
}

func (o *options) run(command *cobra.Command, server *connect.Server, _ []string) error {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", o.port))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or leave it out to get a free one", err)
	}
	defer listener.Close()

	token := rand.Text()
	link := fmt.Sprintf("http://%s/#token=%s", listener.Addr(), token)
	diagnostics := output.NewTerminal(command.ErrOrStderr())
	diagnostics.Printf("The dashboard of %s is at this link, which is for you alone. Ctrl-C ends it.\n", server.Config.Host)
	if _, err := fmt.Fprintln(command.OutOrStdout(), link); err != nil {
		return err
	}
	if o.open {
		launcher, err := writeLauncher(link)
		if err != nil {
			return fmt.Errorf("preparing to open a browser: %w; leave out --open", err)
		}
		defer os.Remove(launcher)
		go func() {
			if err := openInBrowser(ctx, launcher); err != nil {
				diagnostics.Printf("No browser was opened (%v). Open the link yourself.\n", err)
			}
		}()
	}

	watched := overview.Options{Workloads: true}
	if server.NamespaceGiven {
		watched.Namespace = server.Namespace
	}
	m := newMonitor(time.Now)
	go overview.Watch(ctx, server, watched, m.publish)

	a := &api{server: server.Config.Host, namespace: watched.Namespace, monitor: m}
	a.explain = func(ctx context.Context, namespace, name string) (*v1alpha1.Explanation, error) {
		explanation, err := explain.Fetch(ctx, server.Config, namespace, name)
		return explanation, server.Explain(err)
	}
	return serve(ctx, listener, newHandler(token, a))
}

// serve does not drain: no request changes anything, and the page asks again by itself.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
