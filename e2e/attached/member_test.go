package attached

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestAttachedMember(t *testing.T) {
	c := sharedCluster(t)
	ada, checker := c.as("ada-"+c.namespace), c.as("checker-"+c.namespace)
	c.Apply(openQueue(c.namespace), `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: `+c.namespace+`}, value: 10}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ranked}
rules: [{apiGroups: [kueue.x-k8s.io], resources: [workloadpriorityclasses], resourceNames: [`+c.namespace+`], verbs: [use]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: checker}
rules: [{apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}]`)
	c.Kubectl("create", "rolebinding", "checker", "--role=checker", "--user=checker-"+c.namespace)
	c.Kubectl("create", "rolebinding", "ranked", "--role=ranked", "--user=ada-"+c.namespace)
	c.Kubectl("create", "clusterrolebinding", c.namespace, "--clusterrole=sluice-queue-reader", "--user=ada-"+c.namespace)
	c.Kubectl("create", "rolebinding", "member", "--clusterrole=sluice-member", "--user=ada-"+c.namespace)
	workloads := ada.kueue.Workloads(c.namespace)

	ranked := bareWorkload(metav1.ObjectMeta{Name: "w"})
	ranked.Spec.Priority = new(int32(10))
	c.eventually(func(t *assert.CollectT) {
		_, err := workloads.Create(c.t.Context(), ranked, metav1.CreateOptions{})
		assert.ErrorContains(t, err, "only from a WorkloadPriorityClass")
	})
	ranked.Spec.PriorityClassRef = kueue.NewWorkloadPriorityClassRef(c.namespace)
	_, err := workloads.Create(t.Context(), ranked, metav1.CreateOptions{})
	require.NoError(t, err)
	ada.awaitBareWorkload("w", hasAdmission)
	_, err = ada.kueue.ClusterQueues().Get(t.Context(), c.namespace, metav1.GetOptions{})
	require.NoError(t, err)

	report := func(as *cluster, name, condition string) error {
		patch := `{"status":{"conditions":[{"type":"` + condition + `","status":"True","reason":"Test","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`
		_, err := as.kueue.Workloads(c.namespace).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		return err
	}
	require.ErrorContains(t, report(ada, "w", "Evicted"), "a member may only report")
	require.NoError(t, report(checker, "w", "Evicted"), "a role of one's own is not confined")
	require.NoError(t, report(ada, "w", "Finished"))

	owner, err := c.kube.RbacV1().Roles(c.namespace).Get(t.Context(), "ranked", metav1.GetOptions{})
	require.NoError(t, err)
	c.createBareWorkload(metav1.ObjectMeta{Name: "owned", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "Role", Name: owner.Name, UID: owner.UID},
	}})
	require.ErrorContains(t, report(ada, "owned", "Finished"), "may change only spec.active")
	_, err = workloads.Patch(t.Context(), "owned", types.MergePatchType, []byte(`{"spec":{"active":false}}`), metav1.PatchOptions{})
	require.NoError(t, err)

	if c.plane != nil {
		_, stderr, _ := c.cli("", "user", "list")
		require.Contains(t, stderr, "sluice-member")
	}
}
