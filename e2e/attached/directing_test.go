package attached

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/e2e/internal/kubelet"
)

// directedPodSpec is a Pod that runs until exitPod or its deletion, under the test kubelet and a real one alike.
func directedPodSpec(cpu string) corev1.PodSpec {
	const script = `trap "exit 143" TERM; until [ -s /directions/exit-code ]; do sleep 0.2; done; exit $(cat /directions/exit-code)`
	return corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever,
		Containers: []corev1.Container{{
			Name: "main", Image: cmp.Or(os.Getenv("TARGET_IMAGE"), "busybox:1.37"), Command: []string{"sh", "-c", script},
			Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
			VolumeMounts: []corev1.VolumeMount{{Name: "directions", MountPath: "/directions"}},
		}},
		Volumes: []corev1.Volume{{Name: "directions", VolumeSource: corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
			Items: []corev1.DownwardAPIVolumeFile{{Path: "exit-code", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + kubelet.ExitCode + "']"}}},
		}}}},
	}
}

// awaitRunning waits until exactly n of the Pods that a label selector matches run and are not being deleted.
func (c *cluster) awaitRunning(selector string, n int) (running []corev1.Pod) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		pods, err := c.kube.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Running"})
		require.NoError(collect, err)
		running = nil
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp == nil {
				running = append(running, pod)
			}
		}
		assert.Equal(collect, n, len(running), "running Pods with %q", selector)
	})
	return running
}

// exitPod makes a Pod succeed, with 0, or fail.
func (c *cluster) exitPod(name string, code int) {
	c.t.Helper()
	c.annotatePod(name, kubelet.ExitCode, fmt.Sprintf(`"%d"`, code))
}

// holdPod keeps a Pod running after its deletion, until release is called.
func (c *cluster) holdPod(name string) (release func()) {
	c.t.Helper()
	skipOnTarget(c.t, "only the test kubelet holds a deleted Pod")
	c.annotatePod(name, kubelet.StayTerminating, `""`)
	return func() { c.annotatePod(name, kubelet.StayTerminating, "null") }
}

// annotatePod takes its value as JSON.
func (c *cluster) annotatePod(name, key, value string) {
	c.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, key, value)
	_, err := c.kube.CoreV1().Pods(c.namespace).Patch(c.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// The other tests conclude from what Pods do, so this one checks that they do as directed.
func TestPodsFollowDirections(t *testing.T) {
	t.Parallel()
	c := bareCluster(t)
	jobs, pods := c.kube.BatchV1().Jobs(c.namespace), c.kube.CoreV1().Pods(c.namespace)
	_, err := jobs.Create(t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "unqueued"},
		Spec:       batchv1.JobSpec{Parallelism: new(int32(3)), Template: corev1.PodTemplateSpec{Spec: directedPodSpec("10m")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	running := c.awaitRunning("job-name=unqueued", 3)

	c.exitPod(running[0].Name, 0)
	c.exitPod(running[1].Name, 1)
	c.Await("job/unqueued", "{.status.succeeded} {.status.failed}", "1 1")

	held := running[2].Name
	release := c.holdPod(held)
	c.Kubectl("delete", "job/unqueued")
	c.Await("pods", "{.items[*].metadata.name} {.items[*].metadata.deletionGracePeriodSeconds} {.items[*].status.phase}", held+" 30 Running")
	release()
	c.eventually(func(collect *assert.CollectT) {
		_, err := pods.Get(t.Context(), held, metav1.GetOptions{})
		assert.True(collect, apierrors.IsNotFound(err), err)
	})
	killed := c.kubelet.Killed()
	require.NotEmpty(t, killed)
	assert.Equal(t, held, killed[len(killed)-1].Name)
	assert.GreaterOrEqual(t, len(c.kubelet.Started()), len(running))
}
