package lab

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// kueueMetricsCertificates is a path that Kueue has built in, and does not start without.
const kueueMetricsCertificates = "/etc/kueue/metrics/certs"

// Kueue says how to run it.
type Kueue struct {
	Program string
	// Frameworks are its integrations, such as batch/job and pod.
	Frameworks []string
	// Configurations are files that add settings, but cannot change those that the lab makes, such as addresses.
	Configurations []string
}

// KueueSource is the directory of Kueue's module, at the version that Sluice requires.
func KueueSource(ctx context.Context) (string, error) {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue").Output()
	if err != nil {
		return "", fmt.Errorf("finding Kueue's module: %w", err)
	}
	return strings.TrimSpace(string(module)), nil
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
	source, err := KueueSource(ctx)
	if err != nil {
		return nil, err
	}
	components := filepath.Join(source, "config", "components")
	if err := c.InstallCRDs(ctx, filepath.Join(components, "crd", "bases")); err != nil {
		return nil, err
	}
	p, err := c.start(ctx, k.Program, answers(http.DefaultClient, loopback(health)+"/readyz"), "--kubeconfig", c.Kubeconfig,
		"--config", c.path("kueue.yaml"), "--feature-gates", "VisibilityOnDemand=false,SparkApplicationIntegration=true", "--zap-log-level", "error")
	if err != nil {
		return nil, err
	}
	return p, c.installWebhooks(ctx, "kueue", filepath.Join(components, "webhook", "manifests.yaml"), webhook, k.serves)
}

func (c *ControlPlane) writeKueueFiles(configuration []byte) error {
	if _, err := os.Stat(filepath.Join(kueueMetricsCertificates, "tls.key")); err != nil {
		if err := writeFiles(kueueMetricsCertificates, map[string][]byte{"tls.crt": c.serving.Certificate, "tls.key": c.serving.Key}); err != nil {
			return fmt.Errorf("kueue needs a certificate in %s; create that directory, and make it yours: %w", kueueMetricsCertificates, err)
		}
	}
	return os.WriteFile(c.path("kueue.yaml"), configuration, 0o600)
}

// serves is true for the webhooks of Kueue's own kinds, and of its frameworks. Both end in the name of a kind.
func (k Kueue) serves(webhookPath string) bool {
	return strings.Contains(webhookPath, "-kueue-x-k8s-io-") || slices.ContainsFunc(k.Frameworks, func(framework string) bool {
		return strings.HasSuffix(webhookPath, "-"+path.Base(framework))
	})
}
