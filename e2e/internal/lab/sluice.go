package lab

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/host"
)

// BuildSluice builds the working tree, so that a test never runs a stale binary. Without DWARF it links several times faster.
func BuildSluice(ctx context.Context, binary string, flags ...string) error {
	if output, err := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-ldflags=-w", "-o", binary}, flags, []string{"sluice.dev/sluice"})...).CombinedOutput(); err != nil {
		return fmt.Errorf("building sluice: %w\n%s", err, output)
	}
	return nil
}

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
	if s.Config, err = LoadConfig(s.Kubeconfig); err != nil {
		return nil, err
	}
	return s, nil
}

// LaunchSluice attaches a Sluice from outside, and does not wait for it. Its data directory is "data", among the
// control plane's files. It runs until ctx ends or the control plane is stopped. The flags come last, and so win.
func (c *ControlPlane) LaunchSluice(ctx context.Context, binary string, port int, flags ...string) (*Process, error) {
	return c.start(ctx, binary, func(context.Context) bool { return true }, append([]string{
		"serve", "--data-dir", c.path("data"), "--kubeconfig", c.Kubeconfig,
		"--advertise-host", "localhost", "--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(port),
	}, flags...)...)
}

// AwaitSluice waits until the control plane lists Sluice's API in discovery, and passes requests on to it.
func (c *ControlPlane) AwaitSluice(ctx context.Context, sluice *Process) error {
	unlimited := rest.CopyConfig(c.Config)
	unlimited.QPS = -1
	client, err := kueueclient.NewForConfig(unlimited)
	if err != nil {
		return err
	}
	return sluice.await(ctx, func(ctx context.Context) bool {
		if _, err := client.KueueV1beta2().ResourceFlavors().List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			return false
		}
		// The host checks each APIService on a schedule of its own.
		for _, version := range host.GroupVersions() {
			if apierrors.IsServiceUnavailable(client.Discovery().RESTClient().Get().AbsPath("/apis", version.String()).Do(ctx).Error()) {
				return false
			}
		}
		// The aggregated document, which is what kubectl reads, is fetched later than the API becomes available.
		_, served, err := client.Discovery().ServerGroupsAndResources()
		// The host tries each version again after a delay of its own.
		failed, _ := discovery.GroupDiscoveryFailedErrorGroups(err)
		for version := range failed {
			if slices.Contains([]string{kueue.GroupVersion.Group, v1alpha1.GroupVersion().Group, quotav1.GroupVersion.Group}, version.Group) {
				return false
			}
		}
		for _, list := range served {
			if list.GroupVersion == kueue.GroupVersion.String() {
				return len(list.APIResources) > 0
			}
		}
		return false
	})
}

// StartAgent runs `sluice agent` until ctx ends, and does not wait for it. Its log is in dir.
func StartAgent(ctx context.Context, binary, dir string, flags ...string) (*Process, error) {
	return start(ctx, dir, binary, append([]string{"agent"}, flags...)...)
}
