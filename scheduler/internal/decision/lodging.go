package decision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/workload"
)

// This file keeps room on nodes for the Workloads that hold quota, on any flavor: two flavors may share a node.

// lodging is a Workload's reservation in the cluster of nodes.
type lodging struct {
	// planned is all that there is between the decision and the reservation.
	planned *nodeChoice
	key     types.NamespacedName
	// terms is equal for two versions of the Workload that need the same room.
	terms string
}

// gangsOf lists the keys that the Pods of Workloads go by: for each that of its name, and then that of its owner.
func gangsOf(entries ...*entry) (keys []types.NamespacedName) {
	for _, e := range entries {
		for _, gang := range workload.GangsOf(e.object) {
			keys = append(keys, types.NamespacedName{Namespace: e.object.Namespace, Name: string(gang)})
		}
	}
	return keys
}

// startOrStop has the reservations counted for just as long as there is something to judge.
func (n *nodeJudge) startOrStop() {
	if n == nil || (n.flavors > 0 && !n.isAwaited) == (n.lodgers != nil) {
		return
	}
	n.anythingChanged, n.state.hasNews = true, true
	if n.lodgers != nil {
		for key, e := range n.lodgers {
			n.cluster.Release(key)
			e.lodging = nil
		}
		n.lodgers = nil
		clear(n.nominations)
		return
	}
	n.lodgers = map[types.NamespacedName]*entry{}
	for _, e := range n.holdersToPack() {
		n.follow(e, e.latest())
	}
}

// latest is the Workload with the write in flight.
func (e *entry) latest() *kueue.Workload {
	if e.write != nil {
		return e.write.Workload
	}
	return e.object
}

// holdersToPack orders the reservations that were made before. Their places are not stored, so those that were
// promised room go first, and large pods before small ones.
func (n *nodeJudge) holdersToPack() (holders []*entry) {
	type rank struct {
		promised bool
		// size is that of its largest pods, in extended resources, CPU and memory.
		size [3]float64
	}
	ranks := map[*entry]rank{}
	for _, e := range n.state.workloads {
		if e.hold == nil {
			continue
		}
		var r rank
		for _, assigned := range e.latest().Status.Admission.PodSetAssignments {
			r.promised = r.promised || slices.ContainsFunc(flavorsIn(assigned), n.state.isNodeFitFlavor)
			for name, total := range assigned.ResourceUsage {
				i := slices.Index([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, name) + 1
				if i > 0 || strings.Contains(string(name), "/") {
					r.size[i] = max(r.size[i], total.AsApproximateFloat64()/float64(max(1, ptr.Deref(assigned.Count, 1))))
				}
			}
		}
		holders, ranks[e] = append(holders, e), r
	}
	slices.SortFunc(holders, func(a, b *entry) int {
		x, y := ranks[a], ranks[b]
		return cmp.Or(trueFirst(x.promised, y.promised), slices.Compare(y.size[:], x.size[:]), a.hold.since.Compare(b.hold.since), compareEntries(a, b))
	})
	return holders
}

// follow has a Workload's room match its hold, which is that of the version w.
func (n *nodeJudge) follow(e *entry, w *kueue.Workload) {
	if n == nil || n.lodgers == nil {
		return
	}
	before := ptr.Deref(e.lodging, lodging{})
	isLodged := n.lodgers[before.key] == e
	if e.hold == nil || n.runsElsewhere(w) {
		if e.lodging = nil; isLodged {
			n.cluster.Release(before.key)
			delete(n.lodgers, before.key)
			n.state.hasNews = true
		}
		return
	}

	// A prebuilt Workload can get its owner long after its quota.
	gangs := append(gangsOf(e), types.NamespacedName{})
	after := lodging{key: gangs[0]}
	n.cluster.Adopt(after.key, gangs[1].Name)
	n.state.hasNews = true
	for _, assigned := range w.Status.Admission.PodSetAssignments {
		after.terms += fmt.Sprintln(assigned.Name, workload.PodsToRun(w, assigned), assigned.Flavors)
		for _, update := range workload.UpdatesFor(w, assigned.Name) {
			after.terms += fmt.Sprintln(update.NodeSelector, len(update.Tolerations))
		}
	}
	if isLodged && after.terms == before.terms {
		return
	}
	var sets []nodefit.PodSet
	for _, assigned := range w.Status.Admission.PodSetAssignments {
		if workload.PodSet(w, assigned.Name) != nil {
			sets = append(sets, n.podSet(w, assigned, workload.PodsToRun(w, assigned)))
		}
	}
	n.cluster.Reserve(after.key, sets, before.planned.placementOf(sets))
	e.lodging, n.lodgers[after.key] = &after, e
}

func (n *nodeJudge) runsElsewhere(w *kueue.Workload) bool {
	return w.Status.ClusterName != nil || slices.ContainsFunc(w.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool {
		return n.state.checks[state.Name].controller == kueue.MultiKueueControllerName
	})
}

// placementOf has no nodes for the sets that were not judged, and is nil if none was.
func (c *nodeChoice) placementOf(sets []nodefit.PodSet) nodefit.Placement {
	if c == nil {
		return nil
	}
	placement := make(nodefit.Placement, len(sets))
	for i, judged := range c.sets {
		placement[slices.IndexFunc(sets, func(set nodefit.PodSet) bool { return set.Name == judged.Name })] = c.placement[i]
	}
	return placement
}
