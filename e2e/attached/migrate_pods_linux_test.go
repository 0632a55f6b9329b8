package attached

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/jobs"
)

// TestMigrationOfPods also answers the command's question on a terminal.
func TestMigrationOfPods(t *testing.T) {
	t.Parallel()
	c, kueueProcess := kueueCluster(t)
	c.restartControllers()
	c.jobQueue("main", 4, "")
	c.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default}, spec: {clusterQueue: default}}")
	c.submitJob("job")
	c.createPods(groupPod("pair-a", 2), groupPod("pair-b", 2))
	require.NoError(t, c.tryDeployment("web"))
	started := c.awaitRunning("", 4)
	c.createPods(groupPod("next-a", 2), groupPod("next-b", 2))
	c.awaitPodWorkload("next-a", "QuotaReserved=Pending")

	file := filepath.Join(t.TempDir(), "saved.yaml")
	require.Error(t, c.migrateOnTerminal(file, "\n", func(string) {}))
	assert.Contains(t, c.Refused("", "get", "namespace/sluice-system"), "NotFound")
	require.NoError(t, c.migrateOnTerminal(file, "y\n", func(line string) {
		switch {
		case strings.Contains(line, "its webhooks still answer"):
			kueueProcess.Kill()
		case strings.HasPrefix(line, "Start Sluice now"):
			c.checkGuardOfPods()
			c.attach()
		}
	}))

	c.awaitPodUsage("40m")
	c.eventually(func(collect *assert.CollectT) {
		for _, pod := range started {
			now := c.getPod(pod.Name)
			assert.Equal(collect, now.Labels[jobs.ManagedLabel] != "", jobs.RecordOn(now) != nil, pod.Name)
		}
	})
	assert.Empty(t, c.kubelet.Killed())

	// A replacement finds its place in the group that Kueue made.
	c.exitPod("pair-b", 1)
	c.createPods(groupPod("pair-c", 2))
	c.awaitRunning("kueue.x-k8s.io/pod-group-name=pair", 2)
	c.exitPod("pair-a", 0)
	c.exitPod("pair-c", 0)
	c.awaitPodWorkload("pair-c", "Finished=Succeeded")
	c.awaitRunning("kueue.x-k8s.io/pod-group-name=next", 2)

	// An edit of the Deployment keeps its Pod, and its next one waits.
	c.Kubectl("patch", "deployment/web", "-p", `{"spec": {"replicas": 2}}`)
	c.Await("localqueue/main", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "3 1")
	c.exitPod(c.awaitJobPod("job").Name, 0)
	c.awaitRunning("app=web", 2)
	assert.Len(t, strings.Fields(c.Kubectl("get", "replicasets", "-o", "name")), 1)
	assert.Empty(t, c.kubelet.Killed())
}

func (c *cluster) tryDeployment(name string) error {
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}}, Spec: directedPodSpec("10m")}
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	_, err := c.kube.AppsV1().Deployments(c.namespace).Create(c.t.Context(), &appsv1.Deployment{
		ObjectMeta: queuedPod(name).ObjectMeta,
		Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	return err
}

// checkGuardOfPods runs while the cluster has no webhook at all, in a namespace that has a default queue.
func (c *cluster) checkGuardOfPods() {
	const refusal = "moving from Kueue to Sluice"
	assert.ErrorContains(c.t, c.tryDeployment("late"), refusal)
	lost := c.awaitJobPod("job")
	unlabelled, copied := queuedPod("unlabelled"), queuedPod("copied")
	unlabelled.Labels, copied.OwnerReferences = nil, lost.OwnerReferences
	copied.Labels[jobs.PodSetLabel], copied.Labels[batchv1.ControllerUidLabel] = "main", lost.Labels[batchv1.ControllerUidLabel]
	c.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--user=ann")
	c.eventually(func(collect *assert.CollectT) {
		_, err := c.as("ann").tryPod(unlabelled)
		assert.ErrorContains(collect, err, refusal)
	})
	_, err := c.as("ann").tryPod(copied)
	assert.ErrorContains(c.t, err, refusal)

	// A running Job may replace its pod.
	c.exitPod(lost.Name, 1)
	c.Await("job/job", "{.status.failed} {.status.ready}", "1 1")
}

// migrateOnTerminal types the answer ahead.
func (c *cluster) migrateOnTerminal(file, answer string, onLine func(string)) error {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(c.t, err)
	defer keyboard.Close()
	require.NoError(c.t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(c.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(c.t, err)
	defer terminal.Close()
	_, err = keyboard.WriteString(answer)
	require.NoError(c.t, err)

	command := exec.CommandContext(c.t.Context(), sluiceBinary, "migrate", "--kubeconfig", c.kubeconfig, "--file", file, "--timeout", patience.String())
	stdout, err := command.StdoutPipe()
	require.NoError(c.t, err)
	command.Stdin, command.Stderr = terminal, command.Stdout
	require.NoError(c.t, command.Start())
	var output []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		output = append(output, lines.Text())
		onLine(lines.Text())
	}
	assert.Contains(c.t, strings.Join(output, "\n"), "Go ahead? [y/N]")
	if err := command.Wait(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.Join(output, "\n"))
	}
	return nil
}
