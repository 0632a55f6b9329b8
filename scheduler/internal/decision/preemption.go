package decision

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// preempt evicts those of a head's victims that are not going yet. The head stays where it is, and decides
// afresh in each round until there is room.
func (r *round) preempt(h *head) (progress bool) {
	for _, v := range h.assignment.victims {
		switch {
		case v.hold.evicted:
		case v.write != nil:
			v.doomed = true
		default:
			r.writes, progress = append(r.writes, r.evict(v, h.entry, r.now)), true
		}
	}
	if !h.queue.policy.strict {
		h.queue.line.stick(h.entry)
	}
	r.setReason(h.entry, &reason{cause: preempting, refusals: h.refusals, victims: cmp.Or(len(h.assignment.victims), len(h.entry.victims))})
	return progress
}

func (s *State) evict(v victim, preemptor *entry, now time.Time) *Write {
	message := workload.PreemptedMessage(preemptor.object, v.why, preemptor.queue.node.path(), v.from.node.path())
	w := workload.Edit(v.object)
	workload.Evict(w, now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption, Message: message})
	workload.SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadPreempted, Status: metav1.ConditionTrue, Reason: v.why, Message: message})

	s.setHold(v.entry, w)
	s.link(v.entry, preemptor, now.Truncate(time.Second))
	v.write = &Write{Workload: w, Kind: Preemption, Preemptor: preemptor.object, entry: v.entry}
	return v.write
}
