package attached

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/jobs"
)

// TestFrameworksMoveFromKueue has a JobSet and a StatefulSet that run, and one of each that waits.
func TestFrameworksMoveFromKueue(t *testing.T) {
	needOperators(t)
	t.Parallel()
	c := bareCluster(t)
	require.NoError(t, c.plane.InstallDefinitions(t.Context(), "jobset"))
	c.startOperators("jobset")
	kueueProcess, err := lab.Kueue{Program: os.Getenv("KUEUE"), Frameworks: []string{"batch/job", "pod", "statefulset", "jobset.x-k8s.io/jobset"}}.Start(t.Context(), c.plane)
	require.NoError(t, err)
	c.restartControllers()
	create := func(objects string) {
		c.eventually(func(collect *assert.CollectT) {
			_, stderr, err := c.Try(objects, "apply", "-f", "-")
			assert.NoError(collect, err, stderr)
		})
	}
	create(strings.Replace(roomForTwo, "20m", "40m", 1))
	create(setsInLine("first"))
	c.awaitRunning("", 4)
	create(setsInLine("second"))
	c.Await("clusterqueue/line", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 2")
	c.Kubectl("wait", "--for=create", "--timeout", patience.String(), "pod/second-1")
	report := c.succeeds("migrate", "--check")
	assert.Regexp(t, `queued as JobSet.jobset.x-k8s.io\n +JobSet default/first\n +JobSet default/second\n`, report)
	assert.Contains(t, report, "Work that is queued as StatefulSet.apps")
	names := c.Field("workloads", "{.items[*].metadata.name}")

	command := exec.CommandContext(t.Context(), sluiceBinary, "migrate", "--kubeconfig", c.kubeconfig, "--yes", "--file", filepath.Join(t.TempDir(), "saved.yaml"))
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	command.Stderr = command.Stdout
	require.NoError(t, command.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		switch t.Log(lines.Text()); {
		case strings.Contains(lines.Text(), "its webhooks still answer"):
			kueueProcess.Kill()
		case strings.HasPrefix(lines.Text(), "Start Sluice now"):
			const refusal = "moving from Kueue to Sluice"
			assert.Equal(t, 2, strings.Count(c.Refused(setsInLine("late"), "create", "-f", "-"), refusal))
			replacement := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "first-2", Annotations: map[string]string{jobs.ParentAnnotation: "statefulset"}}, Spec: directedPodSpec("10m")}
			_, err := c.tryPod(replacement)
			assert.ErrorContains(t, err, refusal)
			c.attach()
		}
	}
	require.NoError(t, command.Wait())

	c.eventually(func(collect *assert.CollectT) {
		assert.NotNil(collect, jobs.RecordOn(c.getPod("first-0")))
		assert.Contains(collect, c.Field("jobset/first", "{.metadata.annotations}"), jobs.RecordAnnotation)
	})
	c.Await("clusterqueue/line", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 2")
	assert.Equal(t, names, c.Field("workloads", "{.items[*].metadata.name}"))
	assert.Len(t, c.kubelet.Started(), 4)
	assert.Empty(t, c.kubelet.Killed())

	// A new Pod finds its place in the group that Kueue made, and those that waited get their turns.
	lost := c.getPod("first-1").UID
	c.Kubectl("delete", "pod/first-1", "--wait=false")
	c.eventually(func(collect *assert.CollectT) {
		pod, err := c.kube.CoreV1().Pods(c.namespace).Get(t.Context(), "first-1", metav1.GetOptions{})
		require.NoError(collect, err)
		assert.True(collect, pod.UID != lost && pod.Status.Phase == corev1.PodRunning)
	})
	for _, pod := range c.awaitRunning("jobset.sigs.k8s.io/jobset-name=first", 2) {
		c.exitPod(pod.Name, 0)
	}
	c.Kubectl("delete", "statefulset/first")
	c.awaitRunning("jobset.sigs.k8s.io/jobset-name=second", 2)
	c.awaitRunning("app=second", 2)
}

// setsInLine is a JobSet and a StatefulSet, of two pods each.
func setsInLine(name string) string {
	pod := directedPodSpec("10m")
	once, _ := json.Marshal(pod)
	pod.RestartPolicy = corev1.RestartPolicyAlways
	always, _ := json.Marshal(pod)
	return fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: %[1]s, labels: {%[2]s: line}}
spec: {network: {subdomain: %[1]s}, replicatedJobs: [{name: work, replicas: 2, template: {spec: {template: {spec: %[3]s}}}}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s, labels: {%[2]s: line}}
spec: {replicas: 2, podManagementPolicy: Parallel, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %[4]s}}`,
		name, jobs.QueueLabel, once, always)
}
