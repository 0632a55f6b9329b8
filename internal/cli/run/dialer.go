package run

import (
	"sync"

	"github.com/spf13/cobra"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"

	"sluice.dev/sluice/internal/cli/connect"
)

// dialer reads the kubeconfig afresh each time, because a server that was wiped has new certificates.
type dialer struct {
	lock    sync.Mutex
	flags   *connect.Flags
	command *cobra.Command
	// isUnattended keeps a credential plugin from reading the command's input.
	isUnattended bool
}

func (d *dialer) connect() (*connect.Server, error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	server, err := d.flags.Connect(d.command)
	if err == nil && d.isUnattended && server.Config.ExecProvider != nil {
		server.Config.ExecProvider.StdinUnavailable = true
		server.Kueue, err = versioned.NewForConfig(server.Config)
	}
	return server, err
}
