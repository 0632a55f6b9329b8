package metrics

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// step is one stored change of a Workload, with the accounts that it goes to.
type step struct {
	old, new       *kueue.Workload
	now            time.Time
	class          string
	cluster, local *account
}

// count runs for every write of a Workload, so it allocates only for a new series.
func (t *tally) count(old, w *kueue.Workload, now time.Time) {
	if old == nil {
		old = &t.blank
	}
	s := step{old: old, new: w, now: now, local: t.localQueues[localQueueOf(w)]}
	if w.Spec.PriorityClassRef != nil {
		s.class = w.Spec.PriorityClassRef.Name
	}
	// An eviction or the end may give the quota back in the same write.
	admission := cmp.Or(w.Status.Admission, old.Status.Admission)
	var cohort kueue.CohortReference
	if q := t.clusterQueues[ptr.Deref(admission, kueue.Admission{}).ClusterQueue]; q != nil {
		s.cluster, cohort = q.own, q.cohort
	}
	if s.became(kueue.WorkloadFinished) {
		s.count(finishedTotal, s.class)
	}
	if admission == nil {
		return
	}
	if old.Status.Admission == nil {
		s.count(reservedTotal, s.class)
		s.observe(reservationWait, workload.Waited(s.new, s.now))
	}
	// A client's patch can wipe the conditions of an admitted Workload. Their return is no admission.
	restored := old.Status.Admission != nil && !workload.Is(old, kueue.WorkloadQuotaReserved)
	if s.became(kueue.WorkloadAdmitted) && !restored {
		s.admitted()
		for _, name := range ancestry(cohort, func(name kueue.CohortReference) kueue.CohortReference { return t.cohorts[name].parent }) {
			t.cohorts[name].subtree.count(admittedTotal, s.class)
		}
	}
	if s.became(kueue.WorkloadPodsReady) {
		s.observe(readyWait, workload.Waited(s.new, s.now))
		if admitted := workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue); admitted != nil {
			s.observe(startWait, now.Sub(admitted.LastTransitionTime.Time))
		}
	}
	for _, eviction := range evictions(w) {
		if before := timesEvicted(old, eviction); eviction.Count > before {
			s.evicted(eviction, before == 0)
			if eviction.Reason == kueue.WorkloadEvictedByPreemption {
				t.preempted(w)
			}
		}
	}
}

func (s step) became(condition string) bool {
	return workload.Is(s.new, condition) && !workload.Is(s.old, condition)
}

func (s step) count(f *family, values ...string) {
	s.cluster.count(f, values...)
	s.local.count(f, values...)
}

func (s step) observe(f *family, d time.Duration) {
	s.cluster.observe(f, d, s.class)
	s.local.observe(f, d, s.class)
}

func (s step) admitted() {
	s.count(admittedTotal, s.class)
	waited := workload.Waited(s.new, s.now)
	s.cluster.observe(admissionWait, waited, s.class)
	s.local.observe(localAdmissionWait, waited, s.class)
	if len(s.new.Status.AdmissionChecks) > 0 {
		var checking time.Duration
		if reserved := workload.ConditionIf(s.old, kueue.WorkloadQuotaReserved, metav1.ConditionTrue); reserved != nil {
			checking = s.now.Sub(reserved.LastTransitionTime.Time)
		}
		s.observe(checksWait, checking)
	}
}

func (s step) evicted(eviction kueue.WorkloadSchedulingStatsEviction, first bool) {
	reason, cause := eviction.Reason, string(eviction.UnderlyingCause)
	s.count(evictedTotal, reason, cause, s.class)
	if first {
		s.cluster.count(evictedOnce, reason, cause, s.class)
	}
	if ready := workload.ConditionIf(s.old, kueue.WorkloadPodsReady, metav1.ConditionTrue); ready != nil {
		s.cluster.observe(runBeforeEviction, s.now.Sub(ready.LastTransitionTime.Time), reason, cause)
	}
}

func (t *tally) preempted(victim *kueue.Workload) {
	condition := workload.ConditionIf(victim, kueue.WorkloadPreempted, metav1.ConditionTrue)
	if condition == nil {
		return
	}
	_, name := workload.PreemptorIn(condition.Message)
	if q := t.clusterQueues[name]; q != nil {
		q.preemptor.count(preemptedTotal, condition.Reason)
	}
}

func evictions(w *kueue.Workload) []kueue.WorkloadSchedulingStatsEviction {
	return ptr.Deref(w.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions
}

func timesEvicted(w *kueue.Workload, like kueue.WorkloadSchedulingStatsEviction) int32 {
	for _, e := range evictions(w) {
		if e.Reason == like.Reason && e.UnderlyingCause == like.UnderlyingCause {
			return e.Count
		}
	}
	return 0
}
