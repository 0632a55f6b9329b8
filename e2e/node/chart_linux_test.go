package node

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/internal/build"
	"sluice.dev/sluice/internal/host"
)

const (
	chart     = "../../deploy/chart"
	namespace = host.DefaultNamespace
	server    = "--selector=app.kubernetes.io/component=server"

	patience = 2 * time.Minute
	poll     = 100 * time.Millisecond
)

// TestChart follows one installation through its life.
func TestChart(t *testing.T) {
	n := startNode(t)
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"refuse bad values", n.refuseBadValues},
		{"install", n.install},
		{"render replicas", n.renderReplicas},
		{"queue JobSets", n.queueJobSets},
		{"queue two Jobs", n.queueJobs},
		{"delete the pod", n.deletePod},
		{"run the second Job", n.runSecondJob},
		{"upgrade", n.upgrade},
		{"uninstall", n.uninstall},
		{"stand in for Kueue", n.standInForKueue},
		{"apply the plain manifest", n.applyManifest},
	} {
		t.Log(time.Now().Format(time.TimeOnly), step.name)
		step.run()
	}
}

func (n *node) refuseBadValues() {
	for value, cause := range map[string]string{
		"replicas=2":               "several need etcd.servers",
		"etcd.prefix=/p":           "no effect without etcd.servers",
		"etcd.servers={etcd:2379}": "servers",
		"config.namespace=other":   "the Configuration has the namespace other",
		"config.a=b,managerConfig.controllerManagerConfigYaml=c: d": "set only one of",
		"enablePrometheus=true,metrics.podMonitor.enabled=true":     "scraped twice",
		"image.tags=new":             "tags",
		"persistence.size=big":       "size",
		"tolerations[0].efect=Typed": "efect",
	} {
		output, err := n.try(*helmBinary, "template", chart, "--set", value)
		require.Error(n.t, err, value)
		assert.Contains(n.t, output, cause)
	}
}

func (n *node) install() {
	n.helm("install", "sluice", chart, "--create-namespace", "--wait")
	// No retry: the APIs have to answer by now.
	n.Kubectl("apply", "-f", "testdata/queue.yaml")
	for _, version := range host.GroupVersions() {
		n.Kubectl("get", "--raw", "/apis/"+version.String())
	}
	// This warns if the server's pod is not restricted, and the uninstaller's would be refused.
	n.Kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	assert.Contains(n.t, n.Kubectl("exec", "--namespace", namespace, "deployment/sluice", "--", "sluice", "version"), "v"+build.Version+"\n")
}

// renderReplicas has the API server judge what no etcd is here to run.
func (n *node) renderReplicas() {
	rendered := n.run(*helmBinary, "template", "sluice", chart, "--namespace", "default", "--show-only", "templates/deployment.yaml", "--show-only", "templates/disruption.yaml",
		"--set", "replicas=3,etcd.servers={https://a:2379,https://b:2379},etcd.caSecretName=s,etcd.clientSecretName=s")
	assert.Contains(n.t, rendered, "--etcd-servers=https://a:2379,https://b:2379")
	assert.NotContains(n.t, rendered, "sluice-data")
	assert.Contains(n.t, n.Pipe(rendered, "create", "--dry-run=server", "-f", "-"), "poddisruptionbudget.policy/sluice")
}

func (n *node) queueJobs() {
	n.createJob("first")
	n.createJob("second")
	n.awaitDiary("first starts")
	n.Await("clusterqueue/one", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "1 1")
}

func (n *node) deletePod() {
	objects, pod := n.storedUIDs(), n.serverPod("{.metadata.uid}")
	n.Kubectl("delete", "pod", "--namespace", namespace, server)
	n.Kubectl("wait", "pod", "--namespace", namespace, server, "--for=create", "--timeout", patience.String())
	n.Kubectl("wait", "pod", "--namespace", namespace, server, "--for=condition=Ready", "--timeout", patience.String())
	assert.NotEqual(n.t, pod, n.serverPod("{.metadata.uid}"))
	assert.Equal(n.t, objects, n.storedUIDs())
	assert.Equal(n.t, "true", n.team().Field("job/second", "{.spec.suspend}"))
}

func (n *node) runSecondJob() {
	n.endJob("first")
	n.awaitDiary("first starts", "first ends", "second starts")
	assert.Equal(n.t, "linux", n.team().Field("job/second", `{.spec.template.spec.nodeSelector.kubernetes\.io/os}`))
}

// upgrade changes nothing in the pod but its Configuration, and sees that in force.
func (n *node) upgrade() {
	objects := n.storedUIDs()
	n.Kubectl("apply", "-f", "testdata/podmonitors.yaml")
	n.Await("crd/podmonitors.monitoring.coreos.com", `{.status.conditions[?(@.type=="Established")].status}`, "True")
	n.helm("upgrade", "sluice", chart, "--wait", "--set", "config.metrics.enableClusterQueueResources=true", "--set", "metrics.podMonitor.enabled=true")
	assert.Equal(n.t, objects, n.storedUIDs())
	prometheus := n.connectAsPodMonitor()
	require.EventuallyWithT(n.t, func(c *assert.CollectT) {
		metrics, err := prometheus.Get().AbsPath("/metrics").DoRaw(n.t.Context())
		require.NoError(c, err)
		assert.Regexp(c, `kueue_cluster_queue_nominal_quota\{cluster_queue="one",.*\} 0\.1\n`, string(metrics))
	}, patience, poll)
}

func (n *node) uninstall() {
	n.createJob("third")
	assert.Contains(n.t, n.helm("uninstall", "sluice", "--wait"), "third", "it says which Jobs stay suspended")
	left := n.Kubectl("get", "apiservices,mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings", "-o", "name")
	assert.NotRegexp(n.t, "sluice|kueue", left)
	assert.Empty(n.t, n.Kubectl("get", "services,deployments,jobs,roles,rolebindings", "--namespace", namespace, "-o", "name"))

	// Through all of this, each Job that ran did so once.
	n.endJob("second")
	n.awaitDiary("first starts", "first ends", "second starts", "second ends")
	n.Kubectl("delete", "namespace", "team", "--timeout", patience.String())
}

// applyManifest finds the volume that Helm has kept.
func (n *node) applyManifest() {
	n.Kubectl("apply", "--server-side", "-f", "../../deploy/sluice.yaml")
	n.Kubectl("rollout", "status", "--namespace", namespace, "deployment/sluice", "--timeout", patience.String())
	assert.Equal(n.t, "linux", n.Field("clusterqueue/one", "{.spec.resourceGroups[0].flavors[0].name}"))
}

// team works in the Jobs' namespace.
func (n *node) team() *kubectl.Client { return n.With("--namespace", "team") }

// createJob makes a Job that notes its start in a diary on the node, and runs until endJob.
func (n *node) createJob(name string) {
	n.team().Apply(fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %[1]s, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: jobs, hostPath: {path: %[2]q}}]
      containers:
      - name: main
        image: localhost/busybox:test
        args: [sh, -c, "cd /jobs; echo %[1]s starts >>diary; until [ -e end-%[1]s ]; do busybox sleep 0.2; done; echo %[1]s ends >>diary"]
        resources: {requests: {cpu: 100m}}
        volumeMounts: [{name: jobs, mountPath: /jobs}]
`, name, n.path("jobs")))
}

func (n *node) endJob(name string) {
	require.NoError(n.t, os.WriteFile(n.path("jobs/end-"+name), nil, 0o600))
	n.team().Await("job/"+name, "{.status.succeeded}", "1")
}

func (n *node) awaitDiary(lines ...string) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(c *assert.CollectT) {
		diary, err := os.ReadFile(n.path("jobs/diary"))
		require.NoError(c, err)
		assert.Equal(c, strings.Join(lines, "\n")+"\n", string(diary))
	}, patience, poll)
}

// storedUIDs would change if Sluice had to make its Workloads again.
func (n *node) storedUIDs() []string {
	uids := strings.Fields(n.team().Field("clusterqueues,workloads", "{.items[*].metadata.uid}"))
	require.Len(n.t, uids, 3)
	return uids
}

func (n *node) serverPod(path string) string {
	return n.Kubectl("get", "pods", "--namespace", namespace, server, "-o", "jsonpath={range .items[*]}"+path+"{end}")
}

// connectAsPodMonitor follows the PodMonitor's references, as the Prometheus Operator would.
func (n *node) connectAsPodMonitor() rest.Interface {
	own := n.With("--namespace", namespace)
	endpoint := func(field string) string {
		return own.Field("podmonitor/sluice", "{.spec.podMetricsEndpoints[0]."+field+"}")
	}
	data := func(kind, reference string) string {
		return own.Field(kind+"/"+endpoint(reference+".name"), "{.data."+strings.ReplaceAll(endpoint(reference+".key"), ".", `\.`)+"}")
	}
	token, err := base64.StdEncoding.DecodeString(data("secret", "authorization.credentials"))
	require.NoError(n.t, err)
	address := n.serverPod(`{.status.podIP}:{.spec.containers[0].ports[?(@.name=="` + endpoint("port") + `")].containerPort}`)
	return kubernetes.NewForConfigOrDie(&rest.Config{
		Host: endpoint("scheme") + "://" + address, BearerToken: string(token),
		TLSClientConfig: rest.TLSClientConfig{ServerName: endpoint("tlsConfig.serverName"), CAData: []byte(data("configmap", "tlsConfig.ca.configMap"))},
	}).Discovery().RESTClient()
}
