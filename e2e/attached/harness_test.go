package attached

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned"
	kueuev1beta2 "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/e2e/internal/kubelet"
	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	sluiceBinary  = "../../bin/e2e/attached/sluice"
	kubectlBinary = "../../bin/kubectl"
	programs      = "../../bin/kubernetes"

	patience = 2 * time.Minute
	poll     = 50 * time.Millisecond
)

// targetKubeconfig, unless it is empty, stands in for the shared host.
var targetKubeconfig = os.Getenv("TARGET_KUBECONFIG")

// sharedHost is started by the first test that asks for it.
var sharedHost func() (*testHost, error)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if _, err := os.Stat(kubectlBinary); err != nil {
		return fmt.Errorf("run `make bin/kubectl`, or `make test`: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if targetKubeconfig == "" {
		if err := lab.BuildSluice(ctx, sluiceBinary); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "sluice-attached-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	h := &testHost{dir: dir}
	defer h.stop()
	sharedHost = sync.OnceValues(func() (*testHost, error) { return h, h.startWithSluice(ctx) })
	m.Run()
	return nil
}

// testHost is a control plane with one Node, and the Sluice that was last launched on it.
type testHost struct {
	plane   *lab.ControlPlane
	kubelet *kubelet.Kubelet
	sluice  *lab.Process
	// dir holds all files; Sluice's data directory is dir/data.
	dir string
	// port is Sluice's, at every start.
	port int
	// apiserverEnvironment is for the start.
	apiserverEnvironment []string
}

func (*testHost) etcdProgram() string {
	return cmp.Or(os.Getenv("ETCD"), filepath.Join(programs, "etcd"))
}

// start leaves out the controller manager.
func (h *testHost) start(ctx context.Context, apiserverFlags ...string) (err error) {
	h.plane, err = lab.Kubernetes{
		Programs: cmp.Or(os.Getenv("KUBERNETES_BIN"), programs), Etcd: h.etcdProgram(),
		EtcdFlags: []string{"--unsafe-no-fsync"}, APIServerFlags: apiserverFlags, APIServerEnvironment: h.apiserverEnvironment,
	}.Start(ctx, h.dir)
	if err != nil {
		return fmt.Errorf("starting the control plane that `make test` builds: %w", err)
	}
	if err := h.plane.StartScheduler(ctx); err != nil {
		return err
	}
	client := kubernetes.NewForConfigOrDie(h.plane.Config)
	if h.kubelet, err = kubelet.Start(ctx, client); err != nil {
		return err
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: "node"}}}
	if _, err := client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
		return err
	}
	ports, err := lab.FreePorts(ctx, 1)
	if err != nil {
		return err
	}
	h.port = ports[0]
	return nil
}

// startWithSluice starts the controllers last, because the garbage collector looks for new APIs only every 30 s.
func (h *testHost) startWithSluice(ctx context.Context, flags ...string) (err error) {
	if err := h.start(ctx); err != nil {
		return err
	}
	if h.sluice, err = h.plane.LaunchSluice(ctx, sluiceBinary, h.port, flags...); err != nil {
		return err
	}
	if err := h.plane.AwaitSluice(ctx, h.sluice); err != nil {
		return err
	}
	return h.plane.StartControllers(ctx)
}

func (h *testHost) stop() {
	if h.plane != nil {
		h.plane.Stop()
	}
}

// cluster is one test's view of a cluster, as one user. kubectl works in its namespace.
type cluster struct {
	*kubectl.Client
	// testHost is nil on a target cluster. A test that shares it must only read it.
	*testHost
	t          *testing.T
	kubeconfig string
	config     *rest.Config
	kube       kubernetes.Interface
	kueue      kueuev1beta2.KueueV1beta2Interface
	namespace  string
}

// sharedCluster is a new namespace in a cluster where Sluice runs with its defaults. Cluster-scoped objects must
// have names that begin with the namespace's.
func sharedCluster(t *testing.T) *cluster {
	var c *cluster
	if targetKubeconfig != "" {
		c = connect(t, nil, targetKubeconfig)
	} else {
		h, err := sharedHost()
		require.NoError(t, err)
		c = connect(t, h, h.plane.Kubeconfig)
	}
	namespace, err := c.kube.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	c = c.in(namespace.Name)
	if targetKubeconfig != "" {
		t.Cleanup(c.cleanTarget)
		c.Await("serviceaccount/default", "{.metadata.name}", "default") // No Pod is accepted before it is there.
	}
	return c
}

// cleanTarget deletes the namespace, and the cluster-scoped objects that are named after it.
func (c *cluster) cleanTarget() {
	run := func(args ...string) string {
		// The test's context has ended.
		output, err := exec.CommandContext(context.Background(), kubectlBinary, append([]string{"--kubeconfig", c.kubeconfig}, args...)...).CombinedOutput()
		assert.NoError(c.t, err, "kubectl %q: %s", args, output)
		return string(output)
	}
	const kinds = "namespaces,clusterqueues,cohorts,resourceflavors,admissionchecks,provisioningrequestconfigs,workloadpriorityclasses,priorityclasses,runtimeclasses,clusterroles,clusterrolebindings"
	var objects []string
	for object := range strings.FieldsSeq(run("get", kinds, "-o", "name")) {
		if strings.Contains(object, "/"+c.namespace) {
			objects = append(objects, object)
		}
	}
	if len(objects) > 0 {
		run(append([]string{"delete", "--wait=false", "--ignore-not-found"}, objects...)...)
	}
}

// ownCluster is a control plane of the test's own, with a Sluice that has these flags.
func ownCluster(t *testing.T, sluiceFlags ...string) *cluster {
	h := ownHost(t)
	require.NoError(t, h.startWithSluice(t.Context(), sluiceFlags...))
	return connect(t, h, h.plane.Kubeconfig)
}

// bareCluster is a control plane of the test's own, without Sluice.
func bareCluster(t *testing.T) *cluster {
	h := ownHost(t)
	require.NoError(t, h.start(t.Context()))
	require.NoError(t, h.plane.StartControllers(t.Context()))
	return connect(t, h, h.plane.Kubeconfig)
}

// kueueCluster is a bareCluster where the real Kueue queues Jobs, Pods and Deployments.
func kueueCluster(t *testing.T) (*cluster, *lab.Process) {
	require.Regexp(t, "Migrat|WithKueue", t.Name(), "`make test-migrate` selects its tests by name")
	program := os.Getenv("KUEUE")
	if program == "" {
		t.Skip("it needs Kueue: run `make test-migrate`")
	}
	c := bareCluster(t)
	kueue, err := lab.Kueue{Program: program, Frameworks: []string{"batch/job", "pod", "deployment"}}.Start(t.Context(), c.plane)
	require.NoError(t, err)
	return c, kueue
}

func ownHost(t *testing.T) *testHost {
	skipOnTarget(t, "it needs a control plane of its own")
	h := &testHost{dir: t.TempDir()}
	t.Cleanup(h.stop)
	return h
}

func skipOnTarget(t *testing.T, reason string) {
	if targetKubeconfig != "" {
		t.Skip("not on a target cluster: " + reason)
	}
}

func connect(t *testing.T, h *testHost, kubeconfig string) *cluster {
	config, err := lab.LoadConfig(kubeconfig)
	require.NoError(t, err)
	c := &cluster{Client: kubectl.New(t, kubectlBinary, kubeconfig), testHost: h, t: t, kubeconfig: kubeconfig, namespace: metav1.NamespaceDefault}
	c.use(config)
	t.Cleanup(func() {
		if t.Failed() && h != nil && h.sluice != nil {
			t.Log(h.sluice.Output())
		}
	})
	return c
}

func (c *cluster) use(config *rest.Config) {
	c.config, c.kube, c.kueue = config, kubernetes.NewForConfigOrDie(config), kueueclient.NewForConfigOrDie(config).KueueV1beta2()
}

// in is the same cluster, seen from another namespace.
func (c cluster) in(namespace string) *cluster {
	c.Client, c.namespace = c.With("--namespace", namespace), namespace
	return &c
}

// as is the same cluster, seen by another user.
func (c cluster) as(user string) *cluster {
	c.Client = c.With("--as", user)
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	c.use(config)
	return &c
}

// launch starts Sluice on the data that the last one left, and does not wait for it.
func (c *cluster) launch(flags ...string) {
	c.t.Helper()
	if c.sluice != nil {
		c.sluice.Kill()
		c.t.Log(c.sluice.Output())
	}
	// It ends with the control plane, and not with the subtest that launched it.
	sluice, err := c.plane.LaunchSluice(context.WithoutCancel(c.t.Context()), sluiceBinary, c.port, flags...)
	require.NoError(c.t, err)
	c.sluice = sluice
}

// attach is kill -9 of a Sluice that still runs, a start, and the wait until its API answers through the host.
func (c *cluster) attach(flags ...string) {
	c.t.Helper()
	c.launch(flags...)
	require.NoError(c.t, c.plane.AwaitSluice(c.t.Context(), c.sluice))
}

// restartControllers spares a test the 30 s that the garbage collector takes to notice a new API.
func (c *cluster) restartControllers() {
	c.t.Helper()
	require.NoError(c.t, c.plane.StartControllers(c.t.Context()))
}

// cli runs a command of Sluice's to its end, with KUBECONFIG set.
func (c *cluster) cli(input string, args ...string) (stdout, stderr string, err error) {
	skipOnTarget(c.t, "it runs the built binary")
	command := exec.CommandContext(c.t.Context(), sluiceBinary, args...)
	var out, errOut bytes.Buffer
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

// eventually waits until check's assertions hold. With typed clients it costs far less than Await.
func (c *cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, poll)
}
