package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// project is where a framework keeps its files, in the version that Kueue requires.
type project struct {
	module string
	// definitions are patterns, and webhooks is a file or empty.
	definitions []string
	webhooks    string
}

func projects() map[string]project {
	return map[string]project{
		"appwrapper": {module: "github.com/project-codeflare/appwrapper", definitions: []string{"config/crd/bases/*.yaml"}},
		"jobset":     {"sigs.k8s.io/jobset", []string{"config/components/crd/bases/*.yaml"}, "config/components/webhook/manifests.yaml"},
		"kuberay":    {module: "github.com/ray-project/kuberay/ray-operator", definitions: []string{"config/crd/bases/*_ray[js]*.yaml", "config/crd/bases/*_rayclusters.yaml"}},
		"lws":        {"sigs.k8s.io/lws", []string{"config/crd/bases/*.yaml"}, "config/webhook/manifests.yaml"},
		"mpi":        {module: "github.com/kubeflow/mpi-operator", definitions: []string{"manifests/base/kubeflow.org_mpijobs.yaml"}},
		"spark":      {module: "github.com/kubeflow/spark-operator/v2", definitions: []string{"config/crd/bases/*_sparkapplications.yaml"}},
		"trainer":    {"github.com/kubeflow/trainer/v2", []string{"manifests/base/crds/trainer.*.yaml"}, "manifests/base/webhook/manifests.yaml"},
		// Its own MPIJob is an earlier one, under the same name.
		"training": {module: "github.com/kubeflow/training-operator", definitions: []string{"manifests/base/crds/kubeflow.org_[jptx]*.yaml"}},
	}
}

func (p project) dir(ctx context.Context) (string, error) {
	version, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", p.module).Output()
	if err != nil {
		return "", fmt.Errorf("finding the version of %s: %w", p.module, err)
	}
	// Outside the module, so that go.sum stays as it is.
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", strings.TrimSpace(string(version)))
	download.Dir = "/"
	output, err := download.Output()
	if err != nil {
		return "", fmt.Errorf("downloading %s: %w: %s", p.module, err, output)
	}
	var downloaded struct{ Dir string }
	err = json.Unmarshal(output, &downloaded)
	return downloaded.Dir, err
}

// InstallDefinitions returns once the CustomResourceDefinitions of some projects are served.
func (c *ControlPlane) InstallDefinitions(ctx context.Context, names ...string) error {
	var files []string
	for _, name := range names {
		p := projects()[name]
		dir, err := p.dir(ctx)
		if err != nil {
			return err
		}
		for _, pattern := range p.definitions {
			matches, err := filepath.Glob(filepath.Join(dir, pattern))
			if err != nil || len(matches) == 0 {
				return fmt.Errorf("%s has no %s", dir, pattern)
			}
			files = append(files, matches...)
		}
	}
	return c.InstallCRDs(ctx, files...)
}

// StartOperator runs one that hack/operator has built, with its webhooks. Its definitions must be installed.
func (c *ControlPlane) StartOperator(ctx context.Context, program string) (*Process, error) {
	name := filepath.Base(program)
	ports, err := FreePorts(ctx, 2)
	if err != nil {
		return nil, err
	}
	health, webhook := fmt.Sprint("127.0.0.1:", ports[0]), ports[1]
	flags, err := c.configureOperator(ctx, name, health, webhook)
	if err != nil {
		return nil, err
	}
	// controller-runtime looks for its certificate there, if an operator has no setting for it.
	temporary, ready := c.path(name), "/healthz"
	if err := writeFiles(filepath.Join(temporary, "k8s-webhook-server", "serving-certs"), map[string][]byte{"tls.crt": c.serving.Certificate, "tls.key": c.serving.Key}); err != nil {
		return nil, err
	}
	project := projects()[name]
	if project.webhooks != "" {
		ready = "/readyz"
	}
	command := append([]string{"TMPDIR=" + temporary, "NAMESPACE=default", "KUBECONFIG=" + c.Kubeconfig, program}, flags...)
	p, err := c.start(ctx, "env", answers(http.DefaultClient, "http://"+health+ready), command...)
	if err != nil || project.webhooks == "" {
		return p, err
	}
	dir, err := project.dir(ctx)
	if err != nil {
		return nil, err
	}
	return p, c.installWebhooks(ctx, name, filepath.Join(dir, project.webhooks), webhook, func(string) bool { return true })
}

// configureOperator keeps it on loopback, without metrics or an election, and returns its flags.
func (c *ControlPlane) configureOperator(ctx context.Context, name, health string, webhook int) (flags []string, _ error) {
	shared := fmt.Sprintf("kind: Configuration\nhealth: {healthProbeBindAddress: %q}\nmetrics: {bindAddress: '0'}\nleaderElection: {leaderElect: false}\n", health)
	served := fmt.Sprintf("webhook: {host: 127.0.0.1, port: %d, certDir: %q}\ninternalCertManagement: {enable: false}\n", webhook, c.dir)
	var text string
	switch name {
	case "kuberay":
		return []string{"--metrics-addr=0", "--health-probe-bind-address=" + health, "--enable-leader-election=false"}, nil
	case "appwrapper":
		text = fmt.Sprintf("{webhooksEnabled: false, controllerManager: {metrics: {bindAddress: '0'}, health: {bindAddress: %q}}}", health)
		_, err := kubernetes.NewForConfigOrDie(c.Config).CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"config.yaml": text}}, metav1.CreateOptions{})
		return []string{"--config=" + name}, err
	case "trainer":
		text = fmt.Sprintf("apiVersion: config.trainer.kubeflow.org/v1alpha1\n%swebhook: {host: 127.0.0.1, port: %d}\ncertManagement: {enable: false}\n", shared, webhook)
	default:
		text = fmt.Sprintf("apiVersion: config.%s.x-k8s.io/v1alpha1\n%s%s", name, shared, served)
	}
	return []string{"--config=" + c.path(name+".yaml")}, os.WriteFile(c.path(name+".yaml"), []byte(text), 0o600)
}
