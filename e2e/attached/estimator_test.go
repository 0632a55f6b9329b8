package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/host"
)

// The cluster is its own member. The work asks for a pool of two nodes, which have 40m free each.
func TestEstimatorAndSummaryCountAMembersPods(t *testing.T) {
	t.Parallel()
	c := ownCluster(t)
	for _, name := range []string{"left", "right"} {
		c.Apply(`{apiVersion: v1, kind: Node, metadata: {name: ` + name + `, labels: {pool: small}}, status: {capacity: {cpu: 100m, pods: 110}}}`)
		c.Await("node/"+name, `{.status.conditions[0].status}{.spec.taints}`, "True")
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: directedPodSpec("60m")}
		pod.Spec.NodeName = name
		c.createPods(pod)
	}
	homeless := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "homeless"}, Spec: directedPodSpec("7m")}
	homeless.Spec.NodeSelector = map[string]string{"pool": "absent"}
	c.createPods(homeless)

	dir, service := t.TempDir(), "karmada-scheduler-estimator-"+c.namespace
	identity := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.WriteFile(identity, c.deliverer(), 0o600))
	_, err := lab.StartEstimator(t.Context(), sluiceBinary, dir, identity, service)
	require.ErrorContains(t, err, "is forbidden")
	require.NoError(t, os.WriteFile(identity, c.identity("estimator-role.yaml", metav1.NamespaceSystem, "sluice-estimator"), 0o600))
	var estimator *lab.Estimator
	// The new role takes a moment to hold.
	c.eventually(func(collect *assert.CollectT) {
		estimator, err = lab.StartEstimator(t.Context(), sluiceBinary, dir, identity, service)
		require.NoError(collect, err)
	})
	defer estimator.Kill()

	c.attach(append(estimator.ManagerFlags(), "--enable-scheduler-estimator", "--scheduler-estimator-timeout=1m", "--scheduler-estimator-port", estimator.Port)...)
	c.in(host.DefaultNamespace).Apply("{apiVersion: v1, kind: Service, metadata: {name: " + service + "}, spec: {type: ExternalName, externalName: localhost}}")
	c.keepKubeconfig(host.DefaultNamespace, c.deliverer())
	c.Apply(fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: MemberCluster, metadata: {name: %s}}", c.namespace),
		"{apiVersion: sluice.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: p}, spec: {replicaScheduling: {replicaDivisionPreference: Aggregated}}}")
	c.sendTo()
	const summary = "{.status.resourceSummary.source} {.status.resourceSummary.allocated.cpu} {.status.resourceSummary.allocating.cpu}"
	c.Await("membercluster/"+c.namespace, summary, "Nodes 120m 7m")

	w := bareWorkload(metav1.ObjectMeta{Name: "wide"})
	w.Spec.PodSets[0].Count, w.Spec.PodSets[0].Template.Spec = 3, directedPodSpec("30m")
	w.Spec.PodSets[0].Template.Spec.NodeSelector = map[string]string{"pool": "small"}
	_, err = c.kueue.Workloads(c.namespace).Create(t.Context(), w, metav1.CreateOptions{})
	require.NoError(t, err)
	c.Await("placement/wide", "{.status.conditions[0].message}", "Clusters available replicas 2 are not enough to schedule.")
	c.exitPod("left", 0)
	c.Await("membercluster/"+c.namespace, summary, "Nodes 60m 7m")
	c.Await("placement/wide", "{.status.conditions[0].reason}", "Success")
}
