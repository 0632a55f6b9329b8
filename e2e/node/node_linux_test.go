package node

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	kubectlBinary  = "../../bin/kubectl"
	busyboxArchive = "../../bin/busybox-image.tar"
)

// node is the cluster, with Sluice's image loaded. The namespaces have room for one.
type node struct {
	*kubectl.Client
	t     *testing.T
	dir   string
	plane *lab.ControlPlane
	kube  kubernetes.Interface
}

func startNode(t *testing.T) *node {
	if *imageArchive == "" {
		t.Skip("it needs root, and an image: run `make test-node`")
	}
	n := &node{t: t, dir: os.Getenv(dirVariable)}
	n.run("testdata/isolate", lab.PodsServer)
	n.startControlPlane()
	n.startContainerd()
	n.startKubelet()
	require.NoError(t, os.Mkdir(n.path("disk"), 0o700))
	require.NoError(t, os.Mkdir(n.path("jobs"), 0o700))
	require.NoError(t, os.Chmod(n.path("jobs"), 0o777))
	n.Kubectl("apply", "-f", n.configure("volumes.yaml"))
	t.Cleanup(n.explainFailure)
	return n
}

func (n *node) startControlPlane() {
	var err error
	n.plane, err = lab.Kubernetes{
		Programs: *kubernetesBin, Etcd: *etcdBinary, ForPods: true, EtcdFlags: []string{"--unsafe-no-fsync"},
		APIServerFlags: []string{"--enable-aggregator-routing", "--kubelet-preferred-address-types", "InternalIP"},
	}.Start(context.WithoutCancel(n.t.Context()), n.path("control-plane"))
	require.NoError(n.t, err)
	n.t.Cleanup(n.plane.Stop)
	require.NoError(n.t, n.plane.StartControllers(n.t.Context()))
	require.NoError(n.t, n.plane.StartScheduler(n.t.Context()))
	n.Client, n.kube = kubectl.New(n.t, kubectlBinary, n.plane.Kubeconfig), kubernetes.NewForConfigOrDie(n.plane.Config)
}

func (n *node) startContainerd() {
	n.configure("network.conflist")
	answers := func(ctx context.Context) bool { return exec.CommandContext(ctx, "ctr", "version").Run() == nil }
	err := n.plane.StartProgram(n.t.Context(), "containerd", answers, "--config", n.configure("containerd.toml"))
	require.NoError(n.t, err)
	// This is what `k3s ctr images import` and `kind load image-archive` come down to.
	for _, archive := range []string{busyboxArchive, *imageArchive} {
		n.run("ctr", "--namespace", "k8s.io", "images", "import", archive)
	}
}

func (n *node) startKubelet() {
	takesPods := func(ctx context.Context) bool {
		node, err := n.kube.CoreV1().Nodes().Get(ctx, "node", metav1.GetOptions{})
		return err == nil && len(node.Spec.Taints) == 0
	}
	err := n.plane.StartProgram(n.t.Context(), filepath.Join(*kubernetesBin, "kubelet"), takesPods, "--config", n.configure("kubelet.yaml"),
		"--kubeconfig", n.plane.Kubeconfig, "--root-dir", n.path("kubelet"), "--cert-dir", n.path("kubelet/pki"), "--node-ip", lab.PodsServer)
	require.NoError(n.t, err)
}

func (n *node) path(name string) string { return filepath.Join(n.dir, name) }

// configure copies a file from testdata to the node's directory, which it has as ${DIR}, and returns its path.
func (n *node) configure(name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(n.t, err)
	require.NoError(n.t, os.WriteFile(n.path(name), []byte(strings.ReplaceAll(string(text), "${DIR}", n.dir)), 0o600))
	return n.path(name)
}

// try returns all that a program prints. It works after the test's end too.
func (n *node) try(program string, args ...string) (string, error) {
	output, err := exec.CommandContext(context.WithoutCancel(n.t.Context()), program, args...).CombinedOutput()
	return string(output), err
}

func (n *node) run(program string, args ...string) string {
	n.t.Helper()
	output, err := n.try(program, args...)
	require.NoError(n.t, err, "%s %q: %s", program, args, output)
	return output
}

func (n *node) helm(args ...string) string {
	n.t.Helper()
	return n.run(*helmBinary, append(args, "--kubeconfig", n.plane.Kubeconfig, "--namespace", namespace)...)
}

func (n *node) explainFailure() {
	if !n.t.Failed() {
		return
	}
	for _, what := range []string{"pods,jobs,namespaces,apiservices", "events"} {
		output, _ := n.try(kubectlBinary, "--kubeconfig", n.plane.Kubeconfig, "get", "--all-namespaces", what)
		n.t.Log(output)
	}
	logs, _ := filepath.Glob("/var/log/pods/" + namespace + "_*/*/*.log")
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		n.t.Logf("%s:\n%s", log, text)
	}
}
