package attached

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// says runs a command in the test's namespace, which must succeed.
func (c *cluster) says(args ...string) string {
	c.t.Helper()
	stdout, stderr, err := c.cli("", append(args, "--namespace", c.namespace)...)
	require.NoError(c.t, err, "%q: %s", args, stderr)
	return stdout
}

func TestCancelEndsJobsForGood(t *testing.T) {
	skipOnTarget(t, "it runs the built binary")
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 1, "")
	first := c.submitJob("first")
	pod := c.awaitJobPod("first")
	second, third := c.submitJob("second"), c.submitJob("third")
	c.awaitJobWorkload(second, lacksQuota)
	c.awaitJobWorkload(third, lacksQuota)
	c.Await("clusterqueue/"+c.namespace, "{.status.pendingWorkloads}", "2")
	assert.Regexp(t, `job-first-\w+ +main +Running .*\njob-second-\w+ +main +Waiting +1 .* waits for cpu\njob-third-\w+ +main +Waiting +2 `, c.says("list"))
	assert.Regexp(t, `1 running, 2 waiting\n(.*\n)?.* cpu +■+ +0.01 / 0.01\n`, c.says("status", c.namespace))

	c.submitJob("early", withJobLabel(jobs.PriorityClassLabel, c.namespace))
	assert.Equal(t, "Deleted the Job early, which had no Workload yet.\n", c.says("cancel", "jobs/early"))
	c.AwaitGone("job/early")

	release := c.holdPod(pod.Name)
	assert.Contains(t, c.says("cancel", "job/first", "--wait=false"), "deleted the Job first")
	_, stderr, err := c.cli("", "cancel", "job.batch/first", "-n", c.namespace, "--timeout=1s")
	require.Error(t, err)
	assert.Contains(t, stderr, "keeps its quota until it has")
	assert.True(t, *c.currentJob("second").Spec.Suspend, "the first one's pod still runs")
	release()
	c.AwaitGone("job/first")
	c.awaitNoJobWorkload(first)

	// A member may not touch Jobs.
	ada := "ada-" + c.namespace
	c.Kubectl("create", "rolebinding", "member", "--clusterrole=sluice-member", "--user="+ada)
	c.awaitJobPod("second")
	c.eventually(func(t *assert.CollectT) {
		stdout, stderr, _ := c.cli("", "list", "-n", c.namespace, "--as", ada)
		assert.Regexp(t, `job-third-\w+ +main +Waiting +1 `, stdout)
		assert.Contains(t, stderr, "sluice-queue-reader")
	})
	assert.Contains(t, c.says("cancel", "job/second", "--as", ada), "by deactivating it, since you may not delete the Job second")
	assert.True(t, *c.currentJob("second").Spec.Suspend)

	running := c.awaitJobWorkload(third, hasCondition(kueue.WorkloadAdmitted))
	c.awaitJobPod("third")
	assert.Equal(t, "Cancelled "+running.Name+", and deleted the Job third.\n", c.says("cancel", running.Name))
	assert.Empty(t, c.Kubectl("get", "pods", "-o", "name"))
	c.AwaitGone("job/third")
	c.awaitNoJobWorkload(third)
}

func TestCancelEndsPodsButNotADeployments(t *testing.T) {
	skipOnTarget(t, "it runs the built binary")
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 2, "")
	labels := map[string]string{"app": "web"}
	spec := directedPodSpec("10m")
	spec.RestartPolicy = corev1.RestartPolicyAlways
	_, err := c.kube.AppsV1().Deployments(c.namespace).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{jobs.QueueLabel: "main"}},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, stderr, err := c.cli("", "cancel", "pod/"+c.awaitRunning("app=web", 1)[0].Name, "-n", c.namespace)
	require.Error(t, err)
	assert.Contains(t, stderr, "kubectl scale deployment web --replicas 0 -n "+c.namespace)

	c.createPods(queuedPod("plain"), groupPod("group-a", 2), groupPod("group-b", 2))
	c.awaitRunning("!app", 1)
	c.awaitPodWorkload("group-a", "QuotaReserved=False")
	assert.Contains(t, c.says("cancel", "pod/plain", "group"), "Cancelled group, and its Pods")
	c.Kubectl("wait", "--for=delete", "--timeout="+patience.String(), "pod/plain", "pod/group-a", "pod/group-b")
}

func TestInitLeavesRoomForDaemonSets(t *testing.T) {
	skipOnTarget(t, "it runs the built binary")
	t.Parallel()
	c := sharedCluster(t)
	c.Apply(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: agent, resources: {requests: {memory: 1Ti}}}]}`)
	c.awaitRunning("app=agent", 1)
	queues := c.says("init")
	assert.Contains(t, queues, "nominalQuota: 9Ti", "of the Node's 10Ti")
	c.Pipe(queues, "apply", "--dry-run=server", "-f", "-")
}
