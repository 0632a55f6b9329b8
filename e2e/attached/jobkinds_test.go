package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

const jobKindExample = "../../examples/job-kind/"

func (c *cluster) awaitWorkloadOf(object string, holds func(*kueue.Workload) bool) (w *kueue.Workload) {
	c.t.Helper()
	owner := &metav1.ObjectMeta{UID: types.UID(c.Field(object, "{.metadata.uid}"))}
	c.eventually(func(collect *assert.CollectT) {
		all := c.workloadsOwnedBy(collect, owner)
		require.Len(collect, all, 1)
		w = &all[0]
		assert.True(collect, holds(w), "%+v", w.Status)
	})
	return w
}

func (c *cluster) awaitNoWorkloads() {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		list, err := c.kueue.Workloads(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		assert.Empty(collect, list.Items)
	})
}

func (c *cluster) urgentClass() {
	c.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: " + c.namespace + "}, value: 9}")
}

func (c *cluster) submitUrgentJob() *batchv1.Job {
	return c.submitJob("urgent", withJobLabel(jobs.PriorityClassLabel, c.namespace))
}

// TestDescribedKind follows docs/frameworks.md. The test is the kind's operator.
func TestDescribedKind(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(jobKindExample + "sluice.yaml")
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, append(example, "integrations: {externalFrameworks: [Pipeline.v1.example.com]}\n"...), 0o600))
	c := ownCluster(t, "--config", config)
	c.jobQueue("main", 2, "")
	c.urgentClass()
	const render, placed = "render/sunrise", "{.spec.paused} {.spec.pod.spec.nodeSelector}"
	report := func(status string) {
		c.Kubectl("patch", render, "--subresource=status", "--type=merge", "-p", `{"status":`+status+`}`)
	}
	assert.NotRegexp(t, "(?i)render|jobset|kubeflow", c.sluice.Output(), "a kind that is not installed is not spoken of")

	require.NoError(t, c.plane.InstallCRDs(t.Context(), jobKindExample+"definition.yaml"))
	c.Kubectl("create", "-f", jobKindExample+"render.yaml")
	c.Await(render, placed, `false {"kubernetes.io/os":"linux"}`)
	w := c.awaitWorkloadOf(render, hasCondition(kueue.WorkloadAdmitted))
	assert.Equal(t, "frames 2", fmt.Sprint(w.Spec.PodSets[0].Name, " ", w.Spec.PodSets[0].Count))
	assert.Contains(t, c.Refused("", "patch", render, "--type=merge", "-p", `{"spec":{"frames":3}}`), "cannot get more pods")
	assert.Contains(t, c.Refused("{apiVersion: example.com/v1, kind: Render, metadata: {name: bad, labels: {kueue.x-k8s.io/queue-name: main}}, spec: {frames: many, pod: {}}}",
		"create", "-f", "-"), "the count of the pod set frames")
	report(`{"busy":2}`)

	t.Log("after a loss of all data it is charged again, and runs on")
	c.sluice.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(c.dir, "data")))
	generation := c.Field(render, "{.metadata.generation}")
	c.attach("--config", config)
	c.jobQueue("main", 2, "")
	c.urgentClass()
	c.awaitWorkloadOf(render, hasCondition(kueue.WorkloadAdmitted))
	assert.Equal(t, generation, c.Field(render, "{.metadata.generation}"))

	t.Log("it is preempted, and keeps its quota until its pods are gone")
	urgent := c.submitUrgentJob()
	c.Await(render, "{.spec.paused}", "true")
	assert.Contains(t, c.Refused("", "patch", render, "--type=merge", "-p", `{"spec":{"paused":false}}`), "only Sluice may start")
	assert.False(t, workload.HoldsQuota(c.awaitJobWorkload(urgent, lacksQuota)))
	report(`{"busy":0}`)
	c.Await(render, placed, "true ")
	c.awaitWorkloadOf(render, lacksQuota)
	explained, _, err := c.cli("", "explain", render)
	require.NoError(t, err)
	assert.Contains(t, explained, "job-urgent")
	c.exitPod(c.awaitJobPod("urgent").Name, 0)
	c.Await(render, placed, `false {"kubernetes.io/os":"linux"}`)

	t.Log("scaled up behind the webhooks, it queues again")
	c.Kubectl("scale", render, "--replicas=3")
	c.awaitWorkloadOf(render, func(w *kueue.Workload) bool { return w.Spec.PodSets[0].Count == 3 && lacksQuota(w) })
	c.Await(render, placed, "true ")
	c.Kubectl("scale", render, "--replicas=1")
	c.Await(render, "{.spec.paused}", "false")
	report(`{"conditions":[{"type":"Rendered","status":"True","message":"all done"}]}`)
	w = c.awaitWorkloadOf(render, hasCondition(kueue.WorkloadFinished))
	assert.Equal(t, "all done", workload.ConditionIf(w, kueue.WorkloadFinished, metav1.ConditionTrue).Message)

	t.Log("the kind goes, and comes back")
	c.Kubectl("delete", "job", "urgent")
	c.Kubectl("delete", "crd", "renders.example.com")
	c.awaitNoWorkloads()
	require.NoError(t, c.plane.InstallCRDs(t.Context(), jobKindExample+"definition.yaml"))
	c.Kubectl("create", "-f", jobKindExample+"render.yaml")
	c.Await(render, "{.spec.paused}", "false")
	assert.NotContains(t, c.sluice.Output(), "Cannot read a kind")

	t.Run("outside controller", func(t *testing.T) { connect(t, c.testHost, c.kubeconfig).workUnderAnOutsideController() })
}

func (c *cluster) workUnderAnOutsideController() {
	definition, err := os.ReadFile(jobKindExample + "definition.yaml")
	require.NoError(c.t, err)
	file := filepath.Join(c.t.TempDir(), "pipelines.yaml")
	require.NoError(c.t, os.WriteFile(file, []byte(strings.NewReplacer("renders", "pipelines", "Render", "Pipeline").Replace(string(definition))), 0o600))
	require.NoError(c.t, c.plane.InstallCRDs(c.t.Context(), file))
	under := func(name, labels string) func(*batchv1.Job) {
		c.Apply("{apiVersion: example.com/v1, kind: Pipeline, metadata: {name: " + name + ", labels: {" + labels + "}}}")
		uid := types.UID(c.Field("pipeline/"+name, "{.metadata.uid}"))
		return func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Pipeline", Name: name, UID: uid, Controller: new(true)}}
		}
	}
	underQueued := under("queued", jobs.QueueLabel+": main")
	step := c.submitJob("step", underQueued)
	assert.False(c.t, *step.Spec.Suspend, "its owner is queued")
	assert.True(c.t, *c.submitJob("own", under("plain", "")).Spec.Suspend, "its owner is not")
	c.Kubectl("create", "role", "maker", "--verb=create", "--resource=jobs")
	c.Kubectl("create", "rolebinding", "maker", "--role=maker", "--user=ada")
	c.eventually(func(collect *assert.CollectT) {
		forged, err := c.as("ada").tryJob(queuedJob("forged", underQueued), metav1.DryRunAll)
		require.NoError(collect, err)
		assert.True(collect, *forged.Spec.Suspend, "only the owner's controller is believed")
	})
	c.awaitJobPod("step")
	c.awaitNoJobWorkload(step)
}

func TestPodWaitsForItsSuspendingParent(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 2, "")
	for _, name := range []string{"a", "b"} {
		c.createPods(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{jobs.ParentAnnotation: "example.com/mine"}}, Spec: directedPodSpec("10m")})
		assert.Equal(t, jobs.SchedulingGate, c.Field("pod/"+name, "{.spec.schedulingGates[*].name}{.metadata.labels}"))
	}
	for _, name := range []string{"a", "b"} {
		c.Kubectl("patch", "pod", name, "--type=merge", "-p", `{"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
			"labels": {"kueue.x-k8s.io/managed": "true", "kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/pod-group-name": "both"}}}`)
	}
	c.awaitRunning("", 2)
	assert.Equal(t, "2", c.Field("workload/both", "{.spec.podSets[*].count}"))
}

func TestStatefulSetIsOneGroup(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 2, "")
	c.urgentClass()
	const set = "statefulset/web"
	c.Apply("{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, defaultRequest: {cpu: 10m}}]}}", `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: "busybox:1.37", command: [sleep, inf]}]}}`)
	c.awaitRunning("app=web", 2)
	first := c.awaitWorkloadOf(set, hasCondition(kueue.WorkloadAdmitted))
	assert.Contains(t, c.Refused("", "patch", set, "-p", `{"spec":{"replicas":3}}`), "scale it to 0")
	assert.Contains(t, c.Refused("", "set", "resources", set, "--requests=cpu=1"), "only while the replicas are 0")

	t.Log("a rollout and a preemption keep its Workload")
	c.Kubectl("set", "env", set, "VERSION=2")
	c.Kubectl("rollout", "status", set, "--timeout", patience.String())
	c.submitUrgentJob()
	urgent := c.awaitJobPod("urgent")
	c.awaitRunning("app=web", 0)
	c.exitPod(urgent.Name, 0)
	c.awaitRunning("app=web", 2)
	again := c.awaitWorkloadOf(set, hasCondition(kueue.WorkloadAdmitted))
	assert.Equal(t, first.UID, again.UID)
	assert.Equal(t, int32(1), again.Status.SchedulingStats.Evictions[0].Count)
	c.Kubectl("delete", "job", "urgent")

	t.Log("at zero it has no quota, and may come back in another size")
	c.Kubectl("scale", set, "--replicas=0")
	c.awaitNoWorkloads()
	c.Kubectl("scale", set, "--replicas=3")
	c.awaitWorkloadOf(set, func(w *kueue.Workload) bool { return w.Spec.PodSets[0].Count == 3 && lacksQuota(w) })
	c.Kubectl("delete", set)
	c.awaitNoWorkloads()
}
