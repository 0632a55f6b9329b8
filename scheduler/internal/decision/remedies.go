package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
)

const (
	// maxAlternatives is how many queues, and how many priorities, are tried.
	maxAlternatives = 6
	// maxEnds is the most Workloads that a remedy ends. More would be no advice.
	maxEnds = 12
)

// clinic looks for remedies. It offers none that it has not seen work on a fork.
type clinic struct {
	*Fork
	patient *kueue.Workload
	isUp    func() bool
	found   []v1alpha1.Remedy
}

// remedies starts with those that are up to the Workload's owner.
func (f *Fork) remedies(w *kueue.Workload, o *v1alpha1.Outlook) []v1alpha1.Remedy {
	c := &clinic{Fork: f, patient: w, isUp: f.Timer()}
	e := f.entryOf(w)
	if e != nil && isEditable(w) {
		c.tryOtherQueues(e)
		c.tryFewerPods(e)
	}
	if e != nil && e.queue != nil && o.Outcome != v1alpha1.OutcomeNever {
		if isEditable(w) {
			c.tryPriorities(e)
		}
		c.tryEnding()
	}
	if c.tryRepairs(); c.isUp() {
		o.Notes = append(o.Notes, "The search for remedies ran out of time. There may be more.")
	}
	return c.found
}

// works returns the fork in which a plan has got the Workload its quota, or nil. Several writes must do that
// whether or not the scheduler decides between them.
func (c *clinic) works(p plan) *Fork {
	if c.isUp() {
		return nil
	}
	if tried := c.attempt(p, false); tried.holds(c.patient) && (len(p) < 2 || c.attempt(p, true).holds(c.patient)) {
		return tried
	}
	return nil
}

// offer reports whether the plan works.
func (c *clinic) offer(p plan, message string) bool {
	tried := c.works(p)
	if tried == nil {
		return false
	}
	var ends, victims []*kueue.Workload
	for _, e := range p {
		if e.after == nil {
			ends = append(ends, e.before.(*kueue.Workload))
		}
	}
	for _, write := range tried.decided {
		if write.Kind == Preemption && c.holds(write.Workload) {
			victims = append(victims, write.Workload)
		}
	}
	c.found = append(c.found, v1alpha1.Remedy{Message: message, Changes: c.changes(p), Ends: c.list(ends, nil), Victims: c.list(distinct(victims), whyEvicted)})
	return true
}

func (c *clinic) tryOtherQueues(e *entry) {
	others := slices.DeleteFunc(slices.Collect(maps.Values(c.state.localQueues)), func(q *localQueue) bool {
		return q.name.Namespace != c.patient.Namespace || q == e.local || q.object == nil || !q.cluster.isActive() || q.cluster == e.queue
	})
	slices.SortFunc(others, compareLocals)
	for _, q := range others[:min(len(others), maxAlternatives)] {
		move := change(nil, c.patient, func(w *kueue.Workload) { w.Spec.QueueName = kueue.LocalQueueName(q.name.Name) })
		if c.offer(move, fmt.Sprintf("Use LocalQueue %s.", q.name.Name)) {
			return
		}
	}
}

// tryFewerPods shrinks the largest set, unless the scheduler may do that by itself.
func (c *clinic) tryFewerPods(e *entry) {
	sets := c.patient.Spec.PodSets
	if e.queue == nil || len(sets) == 0 || len(c.patient.Status.ReclaimablePods) > 0 {
		return
	}
	largest := slices.MaxFunc(sets, func(a, b kueue.PodSet) int { return cmp.Compare(a.Count, b.Count) })
	if largest.MinCount != nil || largest.Count < 2 {
		return
	}
	shrink := func(count int) plan {
		return change(nil, c.patient, func(w *kueue.Workload) {
			w.Spec.PodSets[slices.IndexFunc(sets, func(set kueue.PodSet) bool { return set.Name == largest.Name })].Count = int32(count)
		})
	}
	if c.works(shrink(1)) == nil {
		return
	}
	most := 1 + sort.Search(int(largest.Count)-2, func(more int) bool { return c.works(shrink(2+more)) == nil })
	message := fmt.Sprintf("Run %s instead of %d", count(most, "pod", "pods"), largest.Count)
	if len(sets) > 1 {
		message += " in pod set " + string(largest.Name)
	}
	c.offer(shrink(most), message+".")
}

// tryPriorities offers the lowest class that does it.
func (c *clinic) tryPriorities(e *entry) {
	higher := slices.DeleteFunc(slices.Clone(c.Classes), func(class *kueue.WorkloadPriorityClass) bool { return class.Value <= e.priority })
	slices.SortFunc(higher, func(a, b *kueue.WorkloadPriorityClass) int {
		return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.Name, b.Name))
	})
	if higher = slices.CompactFunc(higher, func(a, b *kueue.WorkloadPriorityClass) bool { return a.Value == b.Value }); len(higher) > maxAlternatives {
		higher = slices.Delete(higher, maxAlternatives-1, len(higher)-1)
	}
	for _, class := range higher {
		raise := change(nil, c.patient, func(w *kueue.Workload) {
			w.Spec.PriorityClassRef, w.Spec.Priority = kueue.NewWorkloadPriorityClassRef(class.Name), new(class.Value)
		})
		if c.offer(raise, fmt.Sprintf("Give it the priority class %s (%d).", class.Name, class.Value)) {
			return
		}
	}
}

// tryEnding ends those in its way, and then those that take their place, until it is the Workload's turn.
func (c *clinic) tryEnding() {
	var p plan
	for !c.isUp() && len(p) <= maxEnds {
		tried := c.attempt(p, false)
		if tried.holds(c.patient) {
			break
		}
		e := tried.entryOf(c.patient)
		inTheWay := []*entry{blockerOf(e)}
		if inTheWay[0] == nil {
			inTheWay = tried.examine(e).holders()
		}
		if len(inTheWay) == 0 || e.queue == nil {
			return
		}
		for _, other := range inTheWay {
			p = append(p, edit{before: c.current(other.object)})
			if tried.end(other); len(p) > maxEnds || tried.state.assign(e).isViable() {
				break
			}
		}
	}
	if len(p) > maxEnds || c.works(p) == nil {
		return
	}
	for i := len(p) - 1; i >= 0 && len(p) > 1; i-- {
		if fewer := slices.Delete(slices.Clone(p), i, i+1); c.works(fewer) != nil {
			p = fewer
		}
	}
	// Those that wait go first, so that they do not start only to be ended.
	waitingFirst := slices.Clone(p)
	slices.SortStableFunc(waitingFirst, func(a, b edit) int {
		return trueFirst(!c.holds(a.before.(*kueue.Workload)), !c.holds(b.before.(*kueue.Workload)))
	})
	message := fmt.Sprintf("End %s in its way.", count(len(p), "Workload", "Workloads"))
	if !c.offer(waitingFirst, message) {
		c.offer(p, message)
	}
}
