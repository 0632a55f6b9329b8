package decision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

const (
	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = time.Minute
)

// Write is a Workload's new status, to be stored by compare-and-swap on its resource version.
type Write struct {
	Workload *kueue.Workload

	entry *entry
	// undecided says that an earlier attempt may yet take effect.
	undecided bool
}

// Admits tells an admission from an explanation.
func (w *Write) Admits() bool { return w.Workload.Status.Admission != nil }

// Failure is how a write went wrong. A conflict is none: the version that caused it comes through Put.
type Failure struct {
	// Refused says that the write was certainly not stored. After a timeout, it may have been.
	Refused bool
	Message string
}

// retry is due for an entry at some time. If it has a write, that is to be made again.
type retry struct {
	at    time.Time
	entry *entry
	write *Write
}

func (s *State) admit(e *entry, a *assignment, now time.Time) *Write {
	w, queue := workload.Edit(e.object), e.queue.name
	w.Status.Admission = &kueue.Admission{ClusterQueue: queue, PodSetAssignments: a.sets}
	w.Status.ResourceRequests = nil
	workload.SetReserved(w, now)
	for _, past := range []string{kueue.WorkloadEvicted, kueue.WorkloadPreempted} {
		if c := meta.FindStatusCondition(w.Status.Conditions, past); c != nil && c.Status == metav1.ConditionTrue {
			workload.SetCondition(w, now, metav1.Condition{Type: past, Status: metav1.ConditionFalse, Reason: kueue.WorkloadQuotaReserved, Message: truncate("Previously: " + c.Message)})
		}
	}

	s.setHold(e, &reservation{cluster: queue, local: e.local.name, usage: a.usage, admitted: true})
	s.stopWaiting(e)
	e.write = &Write{Workload: w, entry: e}
	return e.write
}

// Explain returns up to limit writes that tell waiting Workloads why they wait. A condition is rewritten
// when its cause changes, and not when only its numbers do. Call it after Decide.
func (s *State) Explain(now time.Time, limit int) (writes []*Write) {
	for len(s.unexplained) > 0 && len(writes) < limit {
		e := s.unexplained[0]
		s.unexplained[0], s.unexplained = nil, s.unexplained[1:]
		// One with a write in flight is listed again when that settles.
		if e.unexplained = false; e.reason == nil || e.write != nil {
			continue
		}
		condition := metav1.Condition{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: e.reason.conditionReason(), Message: e.reason.message()}
		stored := meta.FindStatusCondition(e.object.Status.Conditions, condition.Type)
		if stored != nil && stored.Status == condition.Status && stored.Reason == condition.Reason &&
			stored.ObservedGeneration == e.object.Generation && sameMessage(stored.Message, condition.Message) {
			continue
		}
		w := workload.Edit(e.object)
		workload.SetCondition(w, now, condition)
		workload.SyncAdmitted(w, now)
		if e.demand.flaw == "" {
			w.Status.ResourceRequests = e.demand.toAPI()
		}
		e.write = &Write{Workload: w, entry: e}
		writes = append(writes, e.write)
	}
	return writes
}

// HasUnexplained reports whether Explain has anything to look at.
func (s *State) HasUnexplained() bool { return len(s.unexplained) > 0 }

// Failed handles a write that returned an error. Quota is given back only if the admission is certainly
// not stored. Otherwise the same write is made again, until some version of the Workload settles it.
func (s *State) Failed(w *Write, failure Failure, now time.Time) {
	e := w.entry
	if e.write != w {
		return
	}
	next := retry{at: now.Add(min(maxRetryDelay, firstRetryDelay<<min(e.failures, 20))), entry: e}
	e.failures++
	w.undecided = w.undecided || !failure.Refused
	switch {
	case !w.Admits():
		if e.write = nil; e.queue != nil {
			s.stir(e.queue, false)
		}
	case w.undecided:
		next.write = w
	default:
		e.write, e.setAside = nil, &reason{cause: writeRefused, subject: failure.Message}
		s.setHold(e, nil)
		s.startWaiting(e)
	}
	s.retries = append(s.retries, next)
}

// NextRetry is when Decide has something to do without further input, or zero if it never has.
func (s *State) NextRetry() time.Time {
	if len(s.retries) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(s.retries, func(a, b retry) int { return a.at.Compare(b.at) }).at
}

func (s *State) retryDue(now time.Time) (writes []*Write) {
	s.retries = slices.DeleteFunc(s.retries, func(r retry) bool {
		switch e := r.entry; {
		case r.at.After(now):
			return false
		case r.write != nil && r.write == e.write:
			writes = append(writes, r.write)
		case r.write == nil && e.local != nil:
			e.setAside = nil
			s.place(e)
			s.reexplain(e)
		}
		return true
	})
	return writes
}
