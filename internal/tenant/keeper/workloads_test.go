package keeper

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/workload"
)

// workload is stored, and has pods of one CPU.
func (f *fixture) workload(path string, pods int32) (*kueue.Workload, evaluator.Counts) {
	w := f.parse(new(kueue.Workload), path, fmt.Sprintf(`
metadata: {ownerReferences: [{uid: job-of-%s, controller: true}]}
spec: {podSets: [{name: main, count: %d, template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}]}`, path, pods))
	return f.putWorkload(w.(*kueue.Workload)), evaluator.Counts{pods}
}

// putWorkload returns the version that the scheduler would have.
func (f *fixture) putWorkload(w *kueue.Workload) *kueue.Workload {
	f.put(w)
	return client.Get[*kueue.Workload](f.cache, w.Namespace, w.Name)
}

func admitted(w *kueue.Workload) *kueue.Workload {
	w = w.DeepCopy()
	w.Status.Admission = &kueue.Admission{PodSetAssignments: []kueue.PodSetAssignment{{Name: "main"}}}
	return w
}

func (f *fixture) podOf(w *kueue.Workload, name, cpu string) tenant.Request {
	request := f.pod(w.Namespace+"/"+name, cpu)
	request.Object.SetOwnerReferences(w.OwnerReferences)
	return request
}

func reasons(obstacles []ledger.Obstacle) (texts []string) {
	for _, obstacle := range obstacles {
		texts = append(texts, obstacle.Reason)
	}
	return texts
}

func TestAWorkloadsPodsCountOnce(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("cpu: 3")
		w, counts := f.workload("a/job", 3)
		require.Empty(t, f.Reserve(w, counts))
		f.requireUsed("cpu=3")
		require.ErrorContains(t, f.review(f.pod("b/stranger", "1")), "exceeded quota")
		f.put(admitted(w))
		f.Unreserve(w)
		f.restart()
		f.requireUsed("cpu=3")

		eased := 0
		f.OnEased(func(ledger.Quota) { eased++ })
		first := f.create(f.podOf(w, "first", "1"))
		f.create(f.podOf(w, "second", "1"))
		require.ErrorContains(t, f.review(f.podOf(w, "enlarged", "1500m")), "requested: cpu=500m, used: cpu=3")
		f.delete(first)
		f.requireUsed("cpu=3")
		require.Zero(t, eased, "its room is kept for a replacement")

		f.put(w)
		f.requireUsed("cpu=1")
		require.Equal(t, 1, eased)
	})
}

func TestANameDoesNotCarryAReservationAway(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 1")
		w, _ := f.workload("a/job", 1)
		f.put(admitted(w))
		member := f.create(f.podOf(w, "pod", "1"))
		f.host["pods"].stalled = true
		f.delete(member)
		require.ErrorContains(t, f.review(f.pod("a/pod", "1")), "exceeded quota")
		require.NoError(t, f.review(f.podOf(w, "pod", "1")))
	})
}

// The job controller repeats a create whenever its cache is a moment behind.
func TestARepeatedWorkloadHoldsNoPlaceInLine(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("sluice.dev/pending-workloads: 1")
		w, _ := f.workload("a/job", 1)
		require.True(t, apierrors.IsAlreadyExists(f.review(f.creation("workloads.kueue.x-k8s.io", "a/job", "{}"))))
		f.put(admitted(w))
		f.requireUsed("sluice.dev/pending-workloads=0")
	})
}

func TestAReservationMakesNoRoom(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 2")
		w, _ := f.workload("a/job", 2)
		f.put(admitted(w))
		f.create(f.podOf(w, "member", "1"))
		orphan := f.create(f.podOf(w, "orphan", "1"))
		orphan.Object.SetOwnerReferences(nil)
		f.store(orphan)
		require.ErrorContains(t, f.review(f.podOf(w, "replacement", "1")), "requested: pods=1, used: pods=2, limited: pods=2")
		f.delete(orphan)
		f.limit("pods: 1")
		require.ErrorContains(t, f.review(f.podOf(w, "replacement", "1")), "requested: pods=1, used: pods=1, limited: pods=1")
		f.limit("pods: 2")
		f.create(f.podOf(w, "replacement", "1"))
	})
}

func TestAnAdmissionThatCannotBeStoredHoldsNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 2")
		w, counts := f.workload("a/job", 2)
		require.Empty(t, f.Reserve(w, counts))
		w = f.putWorkload(w)
		f.requireUsed("pods=0")

		// The scheduler, which is behind, will take the other's admission for its own, and give nothing back.
		f.put(admitted(w))
		f.remove(w)
		require.Empty(t, f.Reserve(w, counts))
		f.requireUsed("pods=0")
	})
}

func TestAReservationFollowsTheHostsDefaults(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.limit("memory: 9Gi")
		w, _ := f.workload("a/job", 2)
		f.put(admitted(w))
		defaults := f.parse(new(corev1.LimitRange), "a/defaults", "spec: {limits: [{type: Container, defaultRequest: {memory: 1Gi}}]}")
		f.put(defaults)
		f.requireUsed("memory=2Gi")
		f.remove(defaults)
		f.requireUsed("memory=0")
	})
}

// The host's figure and the Workload can both be there before the ledger's own watch has shown the Pods.
func TestQueuedPodsDoNotStandInTheirOwnWay(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.put(&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "main"}})
		f.put(f.parse(new(corev1.ResourceQuota), "a/hosts", "{spec: {hard: {pods: 2}}, status: {used: {pods: 2}}}"))
		single, counts := f.workload("a/single", 1)
		single = single.DeepCopy()
		single.OwnerReferences[0].APIVersion, single.OwnerReferences[0].Kind = "v1", "Pod"
		require.Empty(t, f.Obstacles(single, counts, nil))

		group, counts := f.workload("a/group", 1)
		require.NotEmpty(t, f.Obstacles(group, counts, nil))
		eased := false
		f.OnEased(func(ledger.Quota) { eased = true })
		member := f.pod("a/member", "1")
		member.Object.SetLabels(map[string]string{workload.ManagedLabel: "true", workload.GroupLabel: "group"})
		f.store(member)
		require.True(t, eased)
		require.Empty(t, f.Obstacles(group, counts, nil))
	})
}

func TestAReservationCanBeRefusedOrUndone(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 4, cpu: 4")
		w, counts := f.workload("a/job", 4)
		require.Empty(t, f.Obstacles(w, counts, nil))
		rival := f.create(f.pod("b/rival", "500m"))
		require.Equal(t, []string{"ClusterResourceQuota team lacks room, cpu: 500m more needed, pods: 1 more needed"}, reasons(f.Reserve(w, counts)))
		f.requireUsed("cpu=500m pods=1")
		f.delete(rival)
		require.Empty(t, f.Reserve(w, counts))
		f.Unreserve(w)
		f.requireUsed("cpu=0 pods=0")

		f.limit("limits.memory: 1Gi")
		require.Equal(t, []string{"ClusterResourceQuota team would refuse the pods, which must specify limits.memory for: c"}, reasons(f.Reserve(w, counts)))
	})
}

func TestOnlyATenantsOwnVictimsMakeRoom(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.addNamespace("c", "other")
		f.limit("pods: 2")
		own, _ := f.workload("b/own", 2)
		foreign, _ := f.workload("c/foreign", 2)
		f.put(admitted(own))
		f.put(admitted(foreign))
		f.create(f.podOf(own, "running", "1"))
		w, counts := f.workload("a/job", 2)
		require.NotEmpty(t, f.Obstacles(w, counts, []*kueue.Workload{foreign}))
		require.Empty(t, f.Obstacles(w, counts, []*kueue.Workload{own}))
	})
}

func TestTheHostsQuotaHoldsBackOnlyWorkloads(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.put(&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "main"}})
		setUsed := func(pods string) {
			f.put(f.parse(new(corev1.ResourceQuota), "a/hosts", "{spec: {hard: {pods: 2, count/workloads.kueue.x-k8s.io: 1}}, status: {used: {pods: "+pods+"}}}"))
		}
		setUsed("1")
		w, counts := f.workload("a/job", 2)
		require.Equal(t, []string{"ResourceQuota a/hosts lacks room, pods: 1 more needed"}, reasons(f.Obstacles(w, counts, nil)), "the host's figure lags")
		setUsed("0")
		require.Empty(t, f.Reserve(w, counts))
		require.NoError(t, f.review(f.pod("a/stranger", "1")))
		require.ErrorContains(t, f.review(f.creation("workloads.kueue.x-k8s.io", "a/second", "{}")), "exceeded quota: hosts")
	})
}
