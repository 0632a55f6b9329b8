package lab

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"

	"sluice.dev/sluice/internal/manifests"
)

// kueueMetricsCertificates is a path that Kueue has built in, and does not start without.
const kueueMetricsCertificates = "/etc/kueue/metrics/certs"

// webhookSuffixes end the paths of the webhooks of the frameworks that a control plane serves by itself.
var webhookSuffixes = map[string]string{
	"batch/job": "-batch-v1-job", "pod": "--v1-pod", "deployment": "-apps-v1-deployment", "statefulset": "-apps-v1-statefulset",
}

// Kueue says how to run it.
type Kueue struct {
	Program string
	// Frameworks are its integrations, such as batch/job and pod.
	Frameworks []string
	// Configurations are files that add settings, but cannot change those that the lab makes, such as addresses.
	Configurations []string
}

// Start installs Kueue's CRDs and webhooks, and runs it until ctx ends or the control plane is stopped.
func (k Kueue) Start(ctx context.Context, c *ControlPlane) (*Process, error) {
	ports, err := FreePorts(ctx, 3)
	if err != nil {
		return nil, err
	}
	health, metrics, webhook := ports[0], ports[1], ports[2]
	configuration, err := k.configuration(health, metrics, webhook, c.dir)
	if err != nil {
		return nil, err
	}
	if err := c.writeKueueFiles(configuration); err != nil {
		return nil, err
	}
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue").Output()
	if err != nil {
		return nil, fmt.Errorf("finding Kueue's module: %w", err)
	}
	components := filepath.Join(strings.TrimSpace(string(module)), "config", "components")
	if err := c.installCRDs(ctx, filepath.Join(components, "crd", "bases")); err != nil {
		return nil, err
	}
	p, err := c.start(ctx, k.Program, answers(http.DefaultClient, loopback(health)+"/readyz"), "--kubeconfig", c.Kubeconfig,
		"--config", c.path("kueue.yaml"), "--feature-gates", "VisibilityOnDemand=false", "--zap-log-level", "error")
	if err != nil {
		return nil, err
	}
	webhooks, err := manifests.Read([]string{filepath.Join(components, "webhook", "manifests.yaml")})
	if err != nil {
		return nil, err
	}
	for _, m := range webhooks {
		if err := k.redirect(m, webhook, c.bundle); err != nil {
			return nil, err
		}
	}
	return p, manifests.Apply(ctx, c.Config, nil, webhooks)
}

func (c *ControlPlane) writeKueueFiles(configuration []byte) error {
	if _, err := os.Stat(filepath.Join(kueueMetricsCertificates, "tls.key")); err != nil {
		if err := writeFiles(kueueMetricsCertificates, map[string][]byte{"tls.crt": c.serving.Certificate, "tls.key": c.serving.Key}); err != nil {
			return fmt.Errorf("kueue needs a certificate in %s; create that directory, and make it yours: %w", kueueMetricsCertificates, err)
		}
	}
	return os.WriteFile(c.path("kueue.yaml"), configuration, 0o600)
}

func (c *ControlPlane) installCRDs(ctx context.Context, dir string) error {
	crds, err := manifests.Read([]string{dir})
	if err != nil {
		return err
	}
	if err := manifests.Apply(ctx, c.Config, nil, crds); err != nil {
		return err
	}
	return c.apiserver.await(ctx, func(context.Context) bool {
		served, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerResourcesForGroupVersion("kueue.x-k8s.io/v1beta2")
		return err == nil && len(slices.DeleteFunc(served.APIResources, isSubresource)) == len(crds)
	})
}

func isSubresource(r metav1.APIResource) bool { return strings.Contains(r.Name, "/") }

// redirect keeps the webhooks for Kueue's own kinds and for its frameworks, and points them at the local process.
func (k Kueue) redirect(m manifests.Manifest, port int, bundle []byte) (err error) {
	// This type has every field that Kueue sets in its validating configuration, too.
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(m.Object.Object, &configuration); err != nil {
		return err
	}
	configuration.Name = "kueue-" + configuration.Name // As in its releases.
	var kept []admissionv1.MutatingWebhook
	for _, webhook := range configuration.Webhooks {
		if path := *webhook.ClientConfig.Service.Path; k.serves(path) {
			webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: new(fmt.Sprint("https://127.0.0.1:", port, path)), CABundle: bundle}
			kept = append(kept, webhook)
		}
	}
	configuration.Webhooks = kept
	m.Object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration)
	return err
}

func (k Kueue) serves(webhookPath string) bool {
	return strings.Contains(webhookPath, "-kueue-x-k8s-io-") || slices.ContainsFunc(k.Frameworks, func(framework string) bool {
		suffix, known := webhookSuffixes[framework]
		return known && strings.HasSuffix(webhookPath, suffix)
	})
}
