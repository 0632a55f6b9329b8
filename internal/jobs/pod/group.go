package pod

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

// group is Pods that share a Workload. It outlives its Pods, which are replaced when they fail or are evicted.
type group struct {
	name     string
	pods     members
	workload *kueue.Workload
	now      time.Time

	// record is nil unless a Pod has one.
	record *jobs.Record
	// sets is nil if there is a flaw.
	sets []kueue.PodSet
	flaw error
	roster
	lead member
}

func newGroup(pods members, w *kueue.Workload, now time.Time) group {
	g := group{name: pods[0].Labels[groupLabel], pods: pods, workload: w, now: now}
	for i, m := range pods {
		if g.record == nil {
			g.record = jobs.RecordOn(m)
		}
		// A server that exits has to be replaced, whatever its exit code.
		if m.stage == succeeded && serves(m) {
			pods[i].stage = lost
		}
	}
	g.sets, g.flaw = g.podSets()
	var owners []metav1.OwnerReference
	var reclaimed []kueue.ReclaimablePod
	if w != nil {
		if owners = w.OwnerReferences; w.Status.Admission != nil {
			reclaimed = w.Status.ReclaimablePods
		}
	}
	g.roster = muster(pods, g.sets, owners, reclaimed)
	placed := g.members()
	g.lead = slices.Concat(placed.in(running, terminating), placed.in(gated), pods.in(gated), pods)[0]
	return g
}

func serves(m member) bool { return m.Annotations[ServingAnnotation] == "true" }

// hasParent means that the Workload outlives the Pods, and that a controller makes each again under its name.
func (g group) hasParent() bool { return g.workload != nil && jobs.ParentOf(g.workload) != nil }

func (g group) podSets() ([]kueue.PodSet, error) {
	w := g.workload
	switch {
	case w == nil && g.record != nil:
		return recorded(g.record, g.pods), nil
	case w == nil:
		return compose(g.name, g.pods)
	}
	// A group that only waits may still change, by an edit or by a replacement of another shape.
	if w.Status.Admission == nil && !g.hasParent() && g.pods[0].Labels[jobs.PrebuiltLabel] == "" && len(g.pods.in(running, terminating, succeeded)) == 0 {
		if sets, err := compose(g.name, g.pods); err == nil {
			return sets, nil
		}
	}
	return w.Spec.PodSets, nil
}

func (g group) PodSets() (sets []kueue.PodSet, err error) {
	for i := range g.sets {
		sets = append(sets, *g.sets[i].DeepCopy())
	}
	return sets, g.flaw
}

func (g group) State() jobs.State {
	state := g.pods.state()
	state.Lead, state.Group = g.lead.Pod, g.name
	state.WorkloadAnnotations = map[string]string{jobs.GroupWorkloadAnnotation: "true"}
	placed := g.members()
	for _, m := range placed {
		state.Members = append(state.Members, m.Pod)
		// A group takes its place in line when it is complete. The stamps sort as text.
		if stamp := m.Annotations[workload.QueuedAtAnnotation]; stamp > state.WorkloadAnnotations[workload.QueuedAtAnnotation] {
			state.WorkloadAnnotations[workload.QueuedAtAnnotation] = stamp
		}
	}
	for _, ro := range g.roles {
		if ro.done > 0 {
			state.Reclaimable = append(state.Reclaimable, kueue.ReclaimablePod{Name: ro.name, Count: int32(ro.done)})
		}
	}
	done, _ := g.tally()
	total := totalOf(g.lead.Pod)
	state.Ready = done+len(placed.where(member.isReady)) >= total
	// Pods that Sluice has stopped wait for their replacements. A user who deletes them all is through with the group.
	state.Deleted = g.pods.all(member.isGone) && !g.hasParent() && (g.workload == nil || !g.pods.any(member.wasStopped))
	if !state.Active && !serves(g.lead) && (done >= total || g.isFinal()) {
		state.Outcome = &jobs.Outcome{Succeeded: done >= total, Message: fmt.Sprintf("Pods succeeded: %d/%d.", done, total)}
	}
	if condition := g.replacementCondition(); condition != nil {
		state.Conditions = []metav1.Condition{*condition}
	}
	if g.workload != nil && len(g.misfits) > 0 {
		state.Obstacle = fmt.Errorf("the Pod %q has no role in the group's Workload, or requests more than its role has", g.misfits[0].Name)
	} else if g.hasParent() && len(g.excess) > 0 {
		state.Obstacle = fmt.Errorf("the group's Workload has no place for the Pod %q; delete the Workload to queue the group at its new size", g.excess[0].Name)
	}
	return state
}

// isFinal reports whether all Pods have ended, and no replacements will come: a Pod says so, or they are what is
// left of a group that is long over.
func (g group) isFinal() bool {
	forbidsRetry := func(m member) bool { return m.Annotations[retriableAnnotation] == "false" }
	return g.pods.all(member.hasEnded) && (g.pods.any(forbidsRetry) || g.workload == nil && g.pods.all(member.isFinalized))
}

// replacementCondition is nil until a Pod has been missing.
func (g group) replacementCondition() *metav1.Condition {
	if g.workload == nil {
		return nil
	}
	missing := slices.ContainsFunc(g.roles, func(ro role) bool { return ro.vacant > 0 })
	if admitsFast(g.lead.Pod) || g.hasParent() {
		// It cannot be told whether a Pod is lost or yet to come.
		_, filled := g.tally()
		missing = filled == 0
	}
	condition := metav1.Condition{Type: kueue.WorkloadWaitingForReplacementPods, Status: metav1.ConditionTrue}
	before := meta.FindStatusCondition(g.workload.Status.Conditions, condition.Type)
	switch evicted := workload.ConditionIf(g.workload, kueue.WorkloadEvicted, metav1.ConditionTrue); {
	case !missing && before == nil:
		return nil
	case !missing:
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, kueue.WorkloadPodsReady, "No pods need replacement"
	case evicted != nil:
		condition.Reason, condition.Message = evicted.Reason, evicted.Message
	case before != nil && before.Status == metav1.ConditionTrue:
		condition.Reason, condition.Message = before.Reason, before.Message
	default:
		condition.Reason, condition.Message = podsFailedReason, "Some Failed pods need replacement"
	}
	return &condition
}

// Start starts no Pod unless it can start all that have a place.
func (g group) Start(placements jobs.Placements) (edits []jobs.Edit, err error) {
	for _, ro := range g.roles {
		placement := placements[ro.name]
		// The admission may be for fewer pods than the pod set has.
		starters, _ := ro.starters.cut(int(placement.Count) - len(ro.holders.where(member.takesRoom)))
		for _, m := range starters {
			edit, err := m.start(placement)
			if err != nil {
				return nil, err
			}
			edits = append(edits, edit)
		}
	}
	return edits, nil
}

func (g group) Stop(_ []jobs.Original, why jobs.Cause) []jobs.Edit {
	// Those that wait would only be made again.
	if g.hasParent() {
		return g.pods.in(running).stop(why, g.now)
	}
	return g.pods.stop(why, g.now)
}

func (g group) Tidy(done bool) []jobs.Edit {
	unneeded := g.replaced
	switch {
	case done:
		unneeded = g.pods
	case g.workload == nil && g.record == nil, g.hasParent():
		unneeded = g.pods.where(func(m member) bool { return m.stage == lost || m.isGone() })
	}
	edits := unneeded.finalize()
	if g.workload == nil || g.hasParent() || len(edits) > 0 {
		return edits
	}
	excess := g.excess
	if _, filled := g.tally(); filled >= totalOf(g.lead.Pod) {
		excess = slices.Concat(excess, g.misfits)
	}
	// Once deleted they are lost, and lose their finalizer.
	for _, m := range excess {
		edits = append(edits, jobs.Edit{Old: m.Pod, Event: events.Event{Reason: "ExcessPodDeleted", Message: "Excess pod deleted"}})
	}
	return edits
}
