package lab

import (
	"context"
	"errors"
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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/pki"
)

// kueueMetricsCertificates is a path that Kueue has built in, and does not start without.
const kueueMetricsCertificates = "/etc/kueue/metrics/certs"

const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:%d", certificate-authority: ca.crt}}]
users: [{name: admin, user: {client-certificate: admin.crt, client-key: admin.key}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
current-context: lab
`

// Kueue is etcd, kube-apiserver and Kueue, with its webhooks in force.
type Kueue struct {
	Config    *rest.Config
	processes []*Process

	tools, dir     string
	configurations []string
	bundle         []byte
	ports          struct{ api, etcd, peer, health, metrics, webhook int }
}

// StartKueue runs the three programs in tools, with their files in dir. They are killed when ctx ends.
// Configuration files add settings, but cannot change those that the lab makes, such as addresses.
func StartKueue(ctx context.Context, tools, dir string, configurations ...string) (*Kueue, error) {
	k := &Kueue{tools: tools, dir: dir, configurations: configurations}
	for _, step := range []func(context.Context) error{k.writeFiles, k.startControlPlane, k.startKueue} {
		if err := step(ctx); err != nil {
			k.Stop()
			return nil, err
		}
	}
	return k, nil
}

// PIDs are those of all three.
func (k *Kueue) PIDs() (pids []int) {
	for _, p := range k.processes {
		pids = append(pids, p.PID())
	}
	return pids
}

// Stop kills them and waits.
func (k *Kueue) Stop() {
	for _, p := range slices.Backward(k.processes) {
		_ = p.Signal(os.Kill) // It would only say that it was killed.
	}
}

func (k *Kueue) path(name string) string { return filepath.Join(k.dir, name) }

func (k *Kueue) start(ctx context.Context, name string, ready func(context.Context) bool, args ...string) error {
	p, err := start(ctx, k.dir, filepath.Join(k.tools, name), args...)
	if err != nil {
		return err
	}
	k.processes = append(k.processes, p)
	return p.await(ctx, ready)
}

func (k *Kueue) writeFiles(ctx context.Context) error {
	free, err := freePorts(ctx, 6)
	if err != nil {
		return err
	}
	p := &k.ports
	p.api, p.etcd, p.peer, p.health, p.metrics, p.webhook = free[0], free[1], free[2], free[3], free[4], free[5]
	encoded, err := pki.NewAuthority()
	if err != nil {
		return err
	}
	authority, err := pki.ParseAuthority(encoded)
	if err != nil {
		return err
	}
	serving, servingErr := authority.Server([]string{"127.0.0.1"})
	admin, adminErr := authority.Client("admin", "system:masters")
	configuration, configurationErr := k.configuration()
	k.bundle, err = authority.Bundle()
	if err := errors.Join(err, servingErr, adminErr, configurationErr); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"ca.crt": k.bundle, "tls.crt": serving.Certificate, "tls.key": serving.Key, "admin.crt": admin.Certificate, "admin.key": admin.Key,
		"kubeconfig": fmt.Appendf(nil, kubeconfig, p.api), "kueue.yaml": configuration,
	} {
		if err := os.WriteFile(k.path(name), content, 0o600); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(kueueMetricsCertificates, "tls.key")); err == nil {
		return nil
	}
	err = errors.Join(os.MkdirAll(kueueMetricsCertificates, 0o700),
		os.WriteFile(filepath.Join(kueueMetricsCertificates, "tls.crt"), serving.Certificate, 0o600),
		os.WriteFile(filepath.Join(kueueMetricsCertificates, "tls.key"), serving.Key, 0o600))
	if err != nil {
		return fmt.Errorf("kueue needs a certificate in %s; create that directory, and make it yours: %w", kueueMetricsCertificates, err)
	}
	return nil
}

func answers(client *http.Client, url string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
}

func loopback(port int) string { return fmt.Sprint("http://127.0.0.1:", port) }

func (k *Kueue) startControlPlane(ctx context.Context) (err error) {
	if k.Config, err = clientcmd.BuildConfigFromFlags("", k.path("kubeconfig")); err != nil {
		return err
	}
	k.Config.QPS = -1
	admin, err := rest.HTTPClientFor(k.Config)
	if err != nil {
		return err
	}
	etcd := loopback(k.ports.etcd)
	err = k.start(ctx, "etcd", answers(http.DefaultClient, etcd+"/health"), "--data-dir", k.path("etcd"), "--log-level", "warn",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", loopback(k.ports.peer))
	if err != nil {
		return err
	}
	return k.start(ctx, "kube-apiserver", answers(admin, k.Config.Host+"/readyz"), "--etcd-servers", etcd,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", fmt.Sprint(k.ports.api),
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "127.77.0.0/24",
		"--authorization-mode", "RBAC", "--disable-admission-plugins", "ServiceAccount", "--client-ca-file", k.path("ca.crt"),
		"--tls-cert-file", k.path("tls.crt"), "--tls-private-key-file", k.path("tls.key"), "--service-account-issuer", "https://localhost",
		"--service-account-key-file", k.path("tls.crt"), "--service-account-signing-key-file", k.path("tls.key"))
}

func (k *Kueue) startKueue(ctx context.Context) error {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue").Output()
	if err != nil {
		return fmt.Errorf("finding Kueue's module: %w", err)
	}
	components := filepath.Join(strings.TrimSpace(string(module)), "config", "components")
	crds, err := manifests.Read([]string{filepath.Join(components, "crd", "bases")})
	if err != nil {
		return err
	}
	if err := manifests.Apply(ctx, k.Config, crds); err != nil {
		return err
	}
	err = k.processes[len(k.processes)-1].await(ctx, func(context.Context) bool {
		served, err := discovery.NewDiscoveryClientForConfigOrDie(k.Config).ServerResourcesForGroupVersion("kueue.x-k8s.io/v1beta2")
		return err == nil && len(slices.DeleteFunc(served.APIResources, isSubresource)) == len(crds)
	})
	if err != nil {
		return err
	}
	err = k.start(ctx, "kueue", answers(http.DefaultClient, loopback(k.ports.health)+"/readyz"), "--kubeconfig", k.path("kubeconfig"),
		"--config", k.path("kueue.yaml"), "--feature-gates", "VisibilityOnDemand=false", "--zap-log-level", "error")
	if err != nil {
		return err
	}
	webhooks, err := manifests.Read([]string{filepath.Join(components, "webhook", "manifests.yaml")})
	if err != nil {
		return err
	}
	for _, m := range webhooks {
		if err := k.redirect(m); err != nil {
			return err
		}
	}
	return manifests.Apply(ctx, k.Config, webhooks)
}

func isSubresource(r metav1.APIResource) bool { return strings.Contains(r.Name, "/") }

// redirect keeps the webhooks for Kueue's own kinds and for Jobs, and points them at the local process.
func (k *Kueue) redirect(m manifests.Manifest) (err error) {
	// This type has every field that Kueue sets in its validating configuration, too.
	var configuration admissionv1.MutatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(m.Object.Object, &configuration); err != nil {
		return err
	}
	var kept []admissionv1.MutatingWebhook
	for _, webhook := range configuration.Webhooks {
		if path := *webhook.ClientConfig.Service.Path; strings.Contains(path, "-kueue-x-k8s-io-") || strings.Contains(path, "-batch-v1-") {
			webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: new(fmt.Sprint("https://127.0.0.1:", k.ports.webhook, path)), CABundle: k.bundle}
			kept = append(kept, webhook)
		}
	}
	configuration.Webhooks = kept
	m.Object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration)
	return err
}
