package decision_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/internal/decision"
)

// TestNodeInvariants is TestInvariants where each flavor has one node, so that a recount knows where every pod is.
// No admission overfills a node, nobody is evicted for pods that would not fit, and at rest nothing that fits waits.
func TestNodeInvariants(t *testing.T) {
	for seed := range *seeds / 4 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			h := newHistory(t, seed)
			h.onNodes, h.settings.NodeFit.ByDefault = true, true
			h.restart()
			for step := 1; step <= 160; step++ {
				if step < 8 || h.IntN(3) == 0 {
					h.actOnNodes()
				} else {
					h.act()
				}
				if h.advance(); step%10 == 0 {
					h.comeToRest(pick(h, stalled, obliging, obliging))
					h.checkNothingFits()
				}
			}
		})
	}
}

// TestPluginInvariants has a plugin limit the pods. No admission passes the limit, and no wake is lost: at rest,
// a restart, which tries every Workload, admits none.
func TestPluginInvariants(t *testing.T) {
	for seed := range *seeds / 8 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			h := newHistory(t, seed)
			h.allowance = h.addAllowance()
			h.allowance.limits[namespace], h.allowance.keyless = 4+h.Int32N(12), true
			for step := 1; step <= 120; step++ {
				h.act()
				if h.advance(); step%20 != 0 {
					continue
				}
				h.comeToRest(obliging)
				// With preemption, a restart can find victims that an admission has brought.
				if !h.preempts {
					h.now = h.now.Add(time.Hour)
					h.comeToRest(obliging)
					h.restart()
					require.Empty(t, h.state.Decide(h.now))
				}
			}
		})
	}
}

func (h *history) advance() {
	h.deliver(h.IntN(len(h.undelivered) + 1))
	h.decide(h.IntN(3))
	h.resolveSome()
}

// poolOf names the flavor of a pod set that holds quota, and so its node.
func poolOf(set kueue.PodSetAssignment) string { return string(set.Flavors["cpu"]) }

// actOnNodes is one thing that happens to nodes and Pods. Nothing keeps it from overfilling a node.
func (h *history) actOnNodes() {
	pool, pods := pick(h, "f0", "f1"), list[*corev1.Pod](h.stored)
	holders := slices.DeleteFunc(list[*kueue.Workload](h.stored), func(w *kueue.Workload) bool { return !workload.HoldsQuota(w) })
	switch choice := h.IntN(100); {
	case choice < 15 || get[*corev1.Node](h.stored, "", pool) == nil:
		h.put(newNode(pool, pool, corev1.ResourceList{"cpu": *h.amount(16), "gpu": *h.amount(8)}))
	case choice < 17:
		h.delete(get[*corev1.Node](h.stored, "", pool))
	case choice < 30:
		h.put(newPod(fmt.Sprint("foreign-", h.IntN(3)), pool, "", h.newWorkload().Spec.PodSets[0].Template.Spec.Containers))
	case choice < 60 && len(holders) > 0:
		w := pick(h, holders...)
		i := h.IntN(len(w.Spec.PodSets))
		set := w.Status.Admission.PodSetAssignments[i]
		pod := newPod(fmt.Sprint(w.Name, "-", set.Name, "-", h.Int32N(*set.Count)), poolOf(set), w.Name, w.Spec.PodSets[i].Template.Spec.Containers)
		pod.Labels = map[string]string{workload.PodSetLabel: string(set.Name)}
		h.put(pod)
	case choice < 70 && len(pods) > 0:
		h.evict(pick(h, pods...))
	case len(pods) > 0:
		h.delete(pick(h, pods...))
	}
}

// rooms is what is free on each flavor's node. It is negative where pods have no place.
type rooms map[cell]int64

// rooms counts each pod once, whether it is bound or not. Pods that isGone, which may be nil, is true of do not count.
func (h *history) rooms(holders []*kueue.Workload, isGone func(*corev1.Pod) bool) rooms {
	return h.roomsWith(holders, isGone, false)
}

// leastRooms takes all Pods that are being deleted for those of an earlier admission.
func (h *history) leastRooms(holders []*kueue.Workload) rooms { return h.roomsWith(holders, nil, true) }

func (h *history) roomsWith(holders []*kueue.Workload, isGone func(*corev1.Pod) bool, leavingAreFormer bool) rooms {
	if !h.onNodes {
		return nil
	}
	free, bound := rooms{}, map[[2]string]int64{}
	take := func(pool string, containers []corev1.Container, count int64) {
		for name, quantity := range containers[0].Resources.Requests {
			free[cell{pool, string(name)}] -= quantity.Value() * count
		}
		free[cell{pool, "pods"}] -= count
	}
	for _, node := range list[*corev1.Node](h.seen) {
		for name, quantity := range node.Status.Allocatable {
			free[cell{node.Name, string(name)}] = quantity.Value()
		}
	}
	for _, pod := range list[*corev1.Pod](h.seen) {
		if owner := pod.Annotations[kueue.WorkloadAnnotation]; pod.DeletionTimestamp == nil || !leavingAreFormer {
			bound[[2]string{owner, pod.Labels[workload.PodSetLabel]}]++
			bound[[2]string{owner}]++
		}
		if isGone == nil || !isGone(pod) {
			take(pod.Spec.NodeName, pod.Spec.Containers, 1)
		}
	}
	for _, w := range holders {
		for i, set := range w.Status.Admission.PodSetAssignments {
			key, spec := [2]string{w.Name, string(set.Name)}, w.Spec.PodSets[i].Template.Spec
			if len(w.Spec.PodSets) == 1 {
				key[1] = ""
			}
			// An adopted reservation may be on a flavor whose node its pods shun.
			if pool := spec.NodeSelector["pool"]; pool == "" || pool == poolOf(set) {
				take(poolOf(set), spec.Containers, max(0, int64(*set.Count)-bound[key]))
			}
		}
	}
	return free
}

func (r rooms) isOverfull(pool string) bool {
	return r[cell{pool, "cpu"}] < 0 || r[cell{pool, "gpu"}] < 0 || r[cell{pool, "pods"}] < 0
}

// takes is false where it cannot tell: on an overfull node, that depends on which pods have no place.
func (r rooms) takes(option map[cell]int64) bool {
	for at, n := range option {
		if n > r[at] || r[cell{at.flavor, "pods"}] == 0 || r.isOverfull(at.flavor) {
			return false
		}
	}
	return true
}

func (r rooms) refuses(option map[cell]int64) bool {
	for at := range option {
		if r.isOverfull(at.flavor) {
			return false
		}
	}
	return !r.takes(option)
}

func (h *history) checkPluginsAllow(w *kueue.Workload, holders []*kueue.Workload) {
	require.False(h, h.onNodes && h.rooms(holders, nil).refuses(heldBy(w)), "%s overfills a node", w.Name)
	if h.allowance != nil {
		pods := podsOf(w)
		for _, other := range holders {
			pods += podsOf(other)
		}
		require.LessOrEqual(h, pods, h.allowance.limits[namespace], "%s passes the plugin's limit", w.Name)
	}
}

// checkPreemptorWouldFit takes all for gone that are evicted, or have a write that an eviction may wait for.
func (h *history) checkPreemptorWouldFit(preemptor *kueue.Workload, batch []*decision.Write) {
	if !h.onNodes {
		return
	}
	writes := slices.Concat(batch, h.inFlight, h.undecided)
	staying, _ := h.holders()
	staying = slices.DeleteFunc(staying, func(w *kueue.Workload) bool {
		return hasCondition(w, "Evicted") || slices.ContainsFunc(writes, func(write *decision.Write) bool {
			return write.Workload.Name == w.Name && write.Workload.ResourceVersion == w.ResourceVersion
		})
	})
	free := h.rooms(staying, func(pod *corev1.Pod) bool {
		owner := pod.Annotations[kueue.WorkloadAnnotation]
		return pod.DeletionTimestamp != nil || owner != "" && !slices.ContainsFunc(staying, func(w *kueue.Workload) bool { return w.Name == owner })
	})
	all := options(get[*kueue.ClusterQueue](h.seen, "", queueOf(preemptor)), preemptor.Spec.PodSets)
	require.NotEmpty(h, slices.DeleteFunc(all, free.refuses), "%s preempts, and would not fit", preemptor.Name)
}
