package attached

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

// roomForTwo is a queue named line, in which two of jobInLine or podInLine run at a time.
const roomForTwo = `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: linux}, spec: {nodeLabels: {kubernetes.io/os: linux}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: line}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: linux, resources: [{name: cpu, nominalQuota: 20m}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: line}, spec: {clusterQueue: line}}`

func jobInLine(name string) string {
	spec, _ := json.Marshal(directedPodSpec("10m"))
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {%s: line}}, spec: {template: {spec: %s}}}`, name, jobs.QueueLabel, spec)
}

func podInLine(name string) string {
	spec, _ := json.Marshal(directedPodSpec("10m"))
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {name: %[1]s, %s: line}}, spec: %s}`, name, jobs.QueueLabel, spec)
}

// kueueInstallation stands in for the parts that the lab's Kueue, a process beside the cluster, does without.
const kueueInstallation = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: kueue-controller-manager, labels: {app.kubernetes.io/name: kueue, control-plane: controller-manager}}
spec:
  selector: {matchLabels: {control-plane: controller-manager}}
  template:
    metadata: {labels: {control-plane: controller-manager}}
    spec:
      containers: [{name: manager, image: "kueue:v0.19.0", args: [--feature-gates=PriorityBoost=true]}]
      volumes: [{name: manager-config, configMap: {name: kueue-manager-config}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    manageJobsWithoutQueueName: true
    managedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-public}}
    integrations: {frameworks: [batch/job, deployment]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta2.visibility.kueue.x-k8s.io}
spec:
  {group: visibility.kueue.x-k8s.io, version: v1beta2, groupPriorityMinimum: 100, versionPriority: 100,
   insecureSkipTLSVerify: true, service: {namespace: kueue-system, name: kueue-visibility-server}}`

func TestMigration(t *testing.T) {
	t.Parallel()
	c, kueueProcess := kueueCluster(t)
	c.restartControllers()
	file := filepath.Join(t.TempDir(), "saved.yaml")
	before := c.fillKueue()
	c.checkRefusals(file)

	runs := c.migrateWithInterruptions(file, func(line string) {
		switch {
		case strings.Contains(line, "its webhooks still answer"):
			assert.NoFileExists(t, file, "nothing is saved while Kueue runs")
			kueueProcess.Kill()
		case strings.HasPrefix(line, "Start Sluice now") && c.sluice == nil:
			c.checkGuard()
			c.attach()
		case strings.HasPrefix(line, "Restored"):
			assert.Len(t, c.kubelet.Started(), 3, "nothing but Kueue's pod and the two that it admitted")
		}
	})
	assert.Greater(t, runs, 20)
	assert.Contains(t, c.succeeds("migrate", "--file", file), "nothing to migrate")
	assert.Empty(t, c.Kubectl("get", "crds,validatingadmissionpolicies,validatingadmissionpolicybindings", "-o", "name"))

	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Len(t, strings.Fields(c.Kubectl("create", "--dry-run=client", "-f", file, "-o", "name")), 4+len(before))

	for _, old := range before {
		w, err := c.kueue.Workloads(c.namespace).Get(t.Context(), old.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, old.OwnerReferences, w.OwnerReferences)
		assert.Equal(t, old.Status.Admission, w.Status.Admission)
	}
	assert.Equal(t, c.Field("clusterqueue/line", "{.metadata.uid}"), c.Field("localqueue/line", "{.metadata.ownerReferences[0].uid}"))
	assert.Contains(t, c.Kubectl("get", "clusterqueue/line", "--show-managed-fields", "-o", "jsonpath={..manager}"), "kubectl-client-side-apply")
	c.Kubectl("get", "configmap/owned", "topology/racks")
	c.Await("clusterqueue/line", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 5")

	// The waiting take their turns in Kueue's order, in the room that the running Job leaves.
	waiting := slices.DeleteFunc(before, func(w kueue.Workload) bool { return workload.HoldsQuota(&w) })
	slices.SortFunc(waiting, func(a, b kueue.Workload) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	c.eventually(func(collect *assert.CollectT) {
		job, err := c.kube.BatchV1().Jobs(c.namespace).Get(t.Context(), "running", metav1.GetOptions{})
		require.NoError(collect, err)
		assert.NotNil(collect, jobs.RecordOn(job))
		assert.EqualValues(collect, 2, job.Generation, "it was started once, and never suspended")
	})
	current := c.awaitRunning("job-name=running", 1)[0]
	for _, w := range waiting {
		c.exitPod(current.Name, 0)
		selector := map[string]string{"Job": "job-name=", "Pod": "name="}[w.OwnerReferences[0].Kind]
		current = c.awaitRunning(selector+w.OwnerReferences[0].Name, 1)[0]
	}

	// What Kueue started survives the loss of Sluice's data like any other.
	c.sluice.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.attach()
	c.Apply(roomForTwo)
	c.Await("clusterqueue/line", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 0")
	c.awaitRunning("name=running", 1)
	killed := c.kubelet.Killed()
	require.Len(t, killed, 1)
	assert.Equal(t, "kueue-system", killed[0].Namespace)
}

// fillKueue returns the Workloads of a running Job and Pod, and of five that wait.
func (c *cluster) fillKueue() (workloads []kueue.Workload) {
	c.Kubectl("create", "namespace", "kueue-system")
	c.in("kueue-system").Apply(kueueInstallation)
	c.in("kueue-system").awaitRunning("control-plane", 1)
	c.Apply(roomForTwo, jobInLine("running"), podInLine("running"))
	c.awaitRunning("", 2)
	c.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}")
	c.Apply(jobInLine("a"), jobInLine("b"), podInLine("c"), jobInLine("d"), jobInLine("e"))

	owner := func(kind string) string {
		return fmt.Sprintf(`"ownerReferences": [{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": %q, "name": "line", "uid": %q}]`, kind, c.Field(kind+"/line", "{.metadata.uid}"))
	}
	c.Kubectl("patch", "localqueue/line", "--type", "merge", "-p", `{"metadata": {`+owner("ClusterQueue")+`}}`)
	c.Apply(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", ` + owner("LocalQueue") + `}}`)
	c.Kubectl("patch", "crd/workloads.kueue.x-k8s.io", "--subresource", "status", "--type", "merge", "-p", `{"status": {"storedVersions": ["v1beta1", "v1beta2"]}}`)

	c.eventually(func(collect *assert.CollectT) {
		list, err := c.kueue.Workloads(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		workloads = list.Items
		assert.Len(collect, workloads, 7)
	})
	return workloads
}

// checkRefusals leaves the cluster as it was, as they must.
func (c *cluster) checkRefusals(file string) {
	refused := func(args ...string) string {
		stdout, stderr, err := c.cli("yes\n", append([]string{"migrate", "--file", file}, args...)...)
		require.Error(c.t, err, stdout)
		return stdout + stderr
	}
	obstacles := `
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: train, ownerReferences: [{apiVersion: example.com/v1, kind: Training, name: train, uid: u}]}
spec: {podSets: [{name: main, template: {spec: {containers: [{name: main}]}}}]}`
	c.Apply(obstacles)
	c.Kubectl("annotate", "job/e", fmt.Sprintf(`%s={"uid": %q}`, jobs.RecordAnnotation, c.currentJob("e").UID))
	output := refused("--yes")
	assert.Contains(c.t, output, "Job default/e: Sluice would take it for admitted")
	c.Kubectl("annotate", "job/e", jobs.RecordAnnotation+"-")
	assert.Contains(c.t, output, "Workload default/train: Sluice has no adapter for its owner, a Training.example.com")
	report, _, err := c.cli("", "migrate", "--check")
	assert.EqualError(c.t, err, "exit status 2")
	assert.Regexp(c.t, `Would not work\n- The migration would not begin: .* a Training.example.com\n +Workload default/train\n +Remedy: .*\n\nWould not work: 1\.`, report)
	c.Pipe(obstacles, "delete", "-f", "-")
	c.checkLive()

	output = refused()
	for _, want := range []string{
		"scale Deployment kueue-system/kueue-controller-manager to 0", "(Topology: 1, ResourceFlavor: 1, ClusterQueue: 1, LocalQueue: 1, Workload: 7) to " + file,
		"delete MutatingWebhookConfiguration kueue-mutating-webhook-configuration", "delete APIService v1beta2.visibility.kueue.x-k8s.io",
		"delete CustomResourceDefinition workloads.kueue.x-k8s.io", "no terminal to ask on; pass --yes",
	} {
		assert.Contains(c.t, output, want)
	}
	assert.Contains(c.t, refused("--yes", "--file", filepath.Join(file, "below")), "--file: cannot write")
	assert.Contains(c.t, refused("--yes", "--file", c.kubeconfig), "is not from this migration")
	assert.Contains(c.t, c.succeeds("uninstall", "--yes"), "Kueue is installed")
	assert.Contains(c.t, c.Field("pod/c", "{.spec.schedulingGates[*].name}"), jobs.SchedulingGate)
	c.Kubectl("get", "apiservice/v1beta2.visibility.kueue.x-k8s.io")
	assert.NoFileExists(c.t, file)
	assert.Contains(c.t, c.Refused("", "get", "namespace/sluice-system"), "NotFound")
}

// checkLive runs sluice migrate --check as somebody who may change nothing.
func (c *cluster) checkLive() {
	c.Kubectl("create", "clusterrole", "reader", "--verb=get,list", "--resource=*.*")
	c.Kubectl("create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
	c.Kubectl("create", "rolebinding", "scraper", "--clusterrole=kueue-metrics-reader", "--user=scraper")
	var report string
	c.eventually(func(collect *assert.CollectT) {
		var stderr string
		var err error
		report, stderr, err = c.cli("", "migrate", "--check", "--as=reader")
		assert.NoError(collect, err, "%s%s", report, stderr)
	})
	works, differs, _ := strings.Cut(report, "\nDiffers\n")
	for _, want := range []string{"ClusterQueue line", "Workload default/job-", "Job default/running", "Pod default/c", "ConfigMap kueue-system/kueue-manager-config"} {
		assert.Contains(c.t, works, want)
	}
	for _, want := range []string{
		"Topology racks", "RoleBinding default/scraper", "PriorityBoost=true has no effect", "Add waitForPodsReady: {}",
		"no default StorageClass", "needs the role cluster-admin", "Deployment kueue-system/kueue-controller-manager",
	} {
		assert.Contains(c.t, differs, want)
	}
}

// checkGuard runs while the cluster has no webhook at all.
func (c *cluster) checkGuard() {
	assert.Empty(c.t, c.Kubectl("get", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "-o", "name"))
	const refusal = "moving from Kueue to Sluice"
	for _, work := range []string{jobInLine("late"), podInLine("late")} {
		assert.Contains(c.t, c.Refused(work, "create", "-f", "-"), refusal)
		unlabelled := strings.ReplaceAll(work, jobs.QueueLabel, "other")
		c.Pipe(unlabelled, "create", "--dry-run=server", "-f", "-")
		assert.Contains(c.t, c.in(metav1.NamespacePublic).Refused(unlabelled, "create", "-f", "-"), refusal, "Kueue manages all of that namespace")
	}
	for object, patch := range map[string]string{
		"job/a": `{"spec": {"suspend": false}}`, "job/running": `{"spec": {"suspend": true}}`, "pod/c": `{"spec": {"schedulingGates": null}}`,
		"job/b": `{"metadata": {"annotations": {"` + jobs.RecordAnnotation + `": "{}"}}}`, "job/d": `{"metadata": {"labels": null}}`,
		"job/e": `{"spec": {"parallelism": 9}}`, "pod/running": `{"metadata": {"labels": {"` + jobs.ManagedLabel + `": null}}}`,
	} {
		assert.Contains(c.t, c.Refused("", "patch", object, "-p", patch), refusal)
	}
	c.Kubectl("annotate", "job/a", "pod/c", "note=harmless")
	_, stderr, _ := c.cli("", "migrate", "--yes", "--namespace", "other")
	assert.Contains(c.t, stderr, "in the namespace sluice-system is under way")
	_, stderr, _ = c.cli("", "migrate", "--yes", "--file", filepath.Join(c.dir, "other.yaml"))
	assert.Contains(c.t, stderr, "is not the file of the migration that is under way")
}

// succeeds runs a command of Sluice's, and returns what it printed.
func (c *cluster) succeeds(args ...string) string {
	c.t.Helper()
	stdout, stderr, err := c.cli("", args...)
	require.NoError(c.t, err, "%s%s", stdout, stderr)
	return stdout
}

// migrateWithInterruptions kills the command after each kind of write that the cluster has not seen from it
// before, without letting it hear the answer, and runs it again until it ends by itself.
func (c *cluster) migrateWithInterruptions(file string, onLine func(string)) (runs int) {
	var (
		lock      sync.Mutex
		interrupt context.CancelFunc
		seen      = sets.New[string]()
	)
	target, err := url.Parse(c.config.Host)
	require.NoError(c.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(c.config)
	require.NoError(c.t, err)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	requests := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	proxy.ModifyResponse = func(response *http.Response) error {
		r := response.Request
		info, err := requests.NewRequestInfo(r)
		if err != nil || r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.HasSuffix(info.Resource, "reviews") || response.StatusCode >= 300 {
			return err
		}
		lock.Lock()
		defer lock.Unlock()
		// A write under Sluice is not the same as one on the way out of Kueue.
		write := fmt.Sprint(info.Verb, " ", info.Resource, " ", info.Subresource, " ", seen.Has("delete customresourcedefinitions  false"))
		if seen.Has(write) {
			return nil
		}
		seen.Insert(write)
		interrupt()
		return context.Canceled
	}
	server := httptest.NewServer(proxy)
	defer server.Close()

	for {
		runs++
		ctx, cancel := context.WithCancel(c.t.Context())
		lock.Lock()
		interrupt = cancel
		lock.Unlock()
		command := exec.CommandContext(ctx, sluiceBinary, "migrate", "--kubeconfig", c.kubeconfig, "--server", server.URL, "--file", file, "--yes", "--timeout", patience.String())
		var output, stderr bytes.Buffer
		command.Stderr = &stderr
		stdout, err := command.StdoutPipe()
		require.NoError(c.t, err)
		require.NoError(c.t, command.Start())
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			fmt.Fprintln(&output, lines.Text())
			onLine(lines.Text())
		}
		err = command.Wait()
		interrupted := ctx.Err() != nil
		cancel()
		if !interrupted {
			require.NoError(c.t, err, "%s%s", &output, &stderr)
			return runs
		}
	}
}
