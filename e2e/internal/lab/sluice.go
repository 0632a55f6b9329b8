package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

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

// AwaitSluice waits until the control plane passes requests on to all of Sluice's APIs, and lists them in discovery.
//
// An answer alone does not show that it will go on doing so. An APIService can still be Available from before a restart,
// while the failure of a check from the time between is yet to be stored, or to reach the proxy. So the order matters.
func (c *ControlPlane) AwaitSluice(ctx context.Context, sluice *Process) error {
	client, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return sluice.await(ctx, func(ctx context.Context) bool {
		// By then it serves, and has changed each APIService. The outcome of an earlier check now meets a conflict.
		if !strings.Contains(sluice.Output(), "Attached: ") {
			return false
		}
		versions, ok := availableVersions(ctx, client.RESTClient())
		if !ok {
			return false
		}
		// The proxy follows what is stored.
		for _, version := range versions {
			if _, err := client.ServerResourcesForGroupVersionWithContext(ctx, version); err != nil {
				return false
			}
		}
		// The document that kubectl reads is fetched through the proxy, and lacks a version whose last fetch failed.
		groups, err := client.ServerGroupsWithContext(ctx)
		return err == nil && sets.New(metav1.ExtractGroupVersions(groups)...).HasAll(versions...)
	})
}

// availableVersions returns those of Sluice's APIServices, if all are stored as Available.
func availableVersions(ctx context.Context, client rest.Interface) (versions []string, ok bool) {
	var list struct {
		Items []struct {
			Spec   schema.GroupVersion
			Status struct{ Conditions []metav1.Condition }
		}
	}
	resource := host.APIServices()
	text, err := client.Get().AbsPath("/apis", resource.GroupVersion().String(), resource.Resource).
		Param("labelSelector", labels.FormatLabels(host.Labels())).DoRaw(ctx)
	if err != nil || json.Unmarshal(text, &list) != nil {
		return nil, false
	}
	for _, item := range list.Items {
		if !meta.IsStatusConditionTrue(item.Status.Conditions, "Available") {
			return nil, false
		}
		versions = append(versions, item.Spec.String())
	}
	return versions, len(versions) > 0
}

// StartAgent runs `sluice agent` until ctx ends, and does not wait for it. Its log is in dir.
func StartAgent(ctx context.Context, binary, dir string, flags ...string) (*Process, error) {
	return start(ctx, dir, binary, append([]string{"agent"}, flags...)...)
}
