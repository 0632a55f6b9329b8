package decision

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// preemptedPrefix starts the message of the Preempted condition. The UID after it is all that is stored of a claim.
const preemptedPrefix = "Preempted to accommodate a workload (UID: "

const jobUIDLabel = "kueue.x-k8s.io/job-uid"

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
	message := fmt.Sprintf("%s%s, JobUID: %s) due to %s; preemptor path: %s; preemptee path: %s", preemptedPrefix,
		preemptor.object.UID, cmp.Or(preemptor.object.Labels[jobUIDLabel], "UNKNOWN"), inWords(v.why), preemptor.queue.node.path(), v.from.node.path())
	w := workload.Edit(v.object)
	workload.Evict(w, now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption, Message: message})
	workload.SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadPreempted, Status: metav1.ConditionTrue, Reason: v.why, Message: message})

	s.setHold(v.entry, w)
	s.link(v.entry, preemptor, now.Truncate(time.Second))
	v.write = &Write{Workload: w, Kind: Preemption, Preemptor: preemptor.object, entry: v.entry}
	return v.write
}

func inWords(why string) string {
	switch why {
	case kueue.InClusterQueueReason:
		return "prioritization in the ClusterQueue"
	case kueue.InCohortFairSharingReason:
		return "Fair Sharing within the cohort"
	case kueue.InCohortReclaimWhileBorrowingReason:
		return "reclamation within the cohort while borrowing"
	default:
		return "reclamation within the cohort"
	}
}
