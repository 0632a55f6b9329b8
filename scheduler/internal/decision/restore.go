package decision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// restoreEvictions keeps a restart from setting a ring of preemptions off again. Only a Workload's total is
// stored, which stands in for its count if it was last preempted after the last submission.
func (s *State) restoreEvictions() {
	lastArrival := map[*tree]time.Time{}
	var preempted []*entry
	for _, e := range s.workloads {
		q := e.home()
		if q == nil || q.tree == nil || !q.tree.preempts {
			continue
		}
		if at := workload.QueuedAt(e.object); at.After(lastArrival[q.tree]) {
			lastArrival[q.tree] = at
		}
		if preemption(e) != nil {
			preempted = append(preempted, e)
		}
	}
	for _, e := range preempted {
		t := e.home().tree
		for _, count := range ptr.Deref(e.object.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
			if count.Reason == kueue.WorkloadEvictedByPreemption && preemption(e).LastTransitionTime.After(lastArrival[t]) {
				t.evictions[e] = int(count.Count)
			}
		}
	}
}

func preemption(e *entry) *metav1.Condition {
	return meta.FindStatusCondition(e.object.Status.Conditions, kueue.WorkloadPreempted)
}

// restoreClaims links the victims that were found already preempted to the preemptors that they name.
func (s *State) restoreClaims() {
	waiting := map[types.UID]*entry{}
	for _, e := range s.workloads {
		if e.local != nil {
			waiting[e.object.UID] = e
		}
	}
	// In this order the last preemptor of each queue is the one that stays sticky.
	victims := slices.SortedFunc(maps.Keys(s.unlinked), func(a, b *entry) int {
		return cmp.Or(preemption(a).LastTransitionTime.Compare(preemption(b).LastTransitionTime.Time), compareEntries(a, b))
	})
	clear(s.unlinked)
	for _, victim := range victims {
		uid, _ := workload.PreemptorIn(preemption(victim).Message)
		preemptor, at := waiting[uid], preemption(victim).LastTransitionTime.Truncate(time.Second)
		if preemptor == nil || preemptor == victim {
			continue
		}
		// One that was evicted later has had its turn.
		if since := meta.FindStatusCondition(preemptor.object.Status.Conditions, kueue.WorkloadEvicted); since != nil && since.LastTransitionTime.After(at) {
			continue
		}
		s.link(victim, preemptor, at)
		if q := preemptor.queue; q != nil && !q.policy.strict {
			q.line.stick(preemptor)
		}
	}
}
