package attached

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The node has room for 10 pods of 10m. Each refusal tells how many are left, since it counts the pods that it placed.
func TestNodeFitCountsEachPodOnce(t *testing.T) {
	t.Parallel()
	c := ownCluster(t)
	c.Apply(`{apiVersion: v1, kind: Node, metadata: {name: small, labels: {pool: small}}, status: {capacity: {cpu: 100m, pods: 110}}}`)
	c.Await("node/small", `{.status.conditions[0].status}{.spec.taints}`, "True")
	c.jobQueue("main", 100, "")
	c.Kubectl("patch", "resourceflavor", c.namespace, "--type=merge", "-p", `{"spec":{"nodeLabels":{"pool":"small","kubernetes.io/os":null}}}`)
	probes := 0
	awaitRoom := func(pods int) {
		t.Helper()
		// Sluice may not have seen the last Pod yet, and only a new Workload gets new numbers.
		c.eventually(func(collect *assert.CollectT) {
			probes++
			probe := bareWorkload(metav1.ObjectMeta{Name: fmt.Sprint("probe-", probes)})
			probe.Spec.PodSets[0].Count = 11
			_, err := c.kueue.Workloads(c.namespace).Create(t.Context(), probe, metav1.CreateOptions{})
			require.NoError(collect, err)
			c.awaitBareWorkload(probe.Name, func(t *assert.CollectT, w *kueue.Workload) {
				probe = w
				assert.NotEmpty(t, w.Status.Conditions)
			})
			require.NoError(collect, c.kueue.Workloads(c.namespace).Delete(t.Context(), probe.Name, metav1.DeleteOptions{}))
			assert.Contains(collect, fmt.Sprint(probe.Status), fmt.Sprintf("1 Insufficient cpu (pods placed: %d of 11)", pods))
		})
	}

	foreign := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "foreign"}, Spec: directedPodSpec("10m")}
	foreign.Spec.NodeName = "small"
	c.createPods(foreign)
	c.submitJob("earlier")
	c.awaitRunning("", 2)
	c.Kubectl("annotate", "resourceflavor", c.namespace, "sluice.dev/node-fit=true")
	awaitRoom(8)

	// A bare Workload never gets a Pod.
	c.awaitBareWorkload(c.createBareWorkload(metav1.ObjectMeta{Name: "unbound"}).Name, hasAdmission)
	c.submitJob("pair", withJobPods(2))
	c.createPods(queuedPod("single"), groupPod("group-a", 2), groupPod("group-b", 2))
	c.awaitRunning("", 7)
	awaitRoom(2)

	// One that would fit on an empty node waits through a restart, and starts when the foreign Pod has ended.
	large := bareWorkload(metav1.ObjectMeta{Name: "large"})
	large.Spec.PodSets[0].Template.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("30m")
	_, err := c.kueue.Workloads(c.namespace).Create(t.Context(), large, metav1.CreateOptions{})
	require.NoError(t, err)
	c.attach()
	awaitRoom(2)
	require.Empty(t, c.Field("workload/large", "{.status.admission}"))
	c.exitPod("foreign", 0)
	c.awaitBareWorkload("large", hasAdmission)

	c.Kubectl("delete", "job", "pair")
	awaitRoom(2)
}
