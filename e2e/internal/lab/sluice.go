package lab

import (
	"context"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Sluice is a running `sluice serve`.
type Sluice struct {
	*Process
	Kubeconfig string
	Config     *rest.Config
}

// StartSluice serves dir/data on a free port, unless the flags say otherwise. It is killed when ctx ends.
func StartSluice(ctx context.Context, binary, dir string, flags ...string) (*Sluice, error) {
	data := filepath.Join(dir, "data")
	p, err := start(ctx, dir, binary, append([]string{"serve", "--data-dir", data, "--secure-port", "0"}, flags...)...)
	if err != nil {
		return nil, err
	}
	if err := p.await(ctx, func(context.Context) bool { return strings.Contains(p.Output(), "export KUBECONFIG=") }); err != nil {
		return nil, err
	}
	s := &Sluice{Process: p, Kubeconfig: filepath.Join(data, "admin.kubeconfig")}
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig); err != nil {
		return nil, err
	}
	s.Config.QPS = -1
	return s, nil
}
