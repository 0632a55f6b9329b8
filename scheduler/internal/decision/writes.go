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

// looksPerWrite bounds the time of an Explain that finds little to write, as after a restart.
const looksPerWrite = 16

// Write is a Workload's new status, to be stored by compare-and-swap on its resource version.
type Write struct {
	Workload *kueue.Workload
	Kind     WriteKind
	// Preemptor is set for a Preemption.
	Preemptor *kueue.Workload

	entry *entry
	// undecided says that an earlier attempt may yet take effect.
	undecided bool
	// judges have reserved for an Admission.
	judges []judge
}

// WriteKind is what a Write does.
type WriteKind int

const (
	// Explanation tells a Workload why it waits.
	Explanation WriteKind = iota
	// Admission gives it quota.
	Admission
	// Preemption asks its owner to stop it.
	Preemption
)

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
	w := workload.Edit(e.object)
	w.Status.Admission = &kueue.Admission{ClusterQueue: e.queue.name, PodSetAssignments: a.sets}
	w.Status.ResourceRequests = nil
	for _, past := range []string{kueue.WorkloadEvicted, kueue.WorkloadPreempted} {
		if c := meta.FindStatusCondition(w.Status.Conditions, past); c != nil && c.Status == metav1.ConditionTrue {
			workload.SetCondition(w, now, metav1.Condition{Type: past, Status: metav1.ConditionFalse, Reason: kueue.WorkloadQuotaReserved, Message: "Previously: " + c.Message})
		}
	}
	workload.SyncChecks(w, e.queue.object, now)
	workload.SetReserved(w, now)

	s.penalize(e, a.usage, now)
	s.replaceHold(e, w, s.newReservation(w, a.usage))
	s.stopWaiting(e)
	if !s.requeuedAt(e.object).IsZero() {
		e.queuedAt = s.queuedAt(w)
	}
	e.write = &Write{Workload: w, Kind: Admission, entry: e}
	if a.hearing != nil {
		e.write.judges = a.hearing.judges
	}
	s.shelve(w, true)
	return e.write
}

// endWrite forgets the write in flight, and has those that waited for it go on.
func (s *State) endWrite(e *entry) {
	if e.write != nil && (e.queue != nil || e.doomed) {
		s.stir(e.home(), wakeNone)
	}
	e.write, e.doomed = nil, false
}

// Explain returns up to limit writes that tell waiting Workloads why they wait. A condition is rewritten
// when its cause changes, and not when only its numbers do. Call it after Decide.
func (s *State) Explain(now time.Time, limit int) (writes []*Write) {
	for looked := 0; len(s.unexplained) > 0 && len(writes) < limit && looked/looksPerWrite < limit; looked++ {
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
	next := e.backOff(now)
	w.undecided = w.undecided || !failure.Refused
	switch {
	case w.Kind == Explanation:
		s.endWrite(e)
	case w.undecided:
		next.write = w
	default:
		s.endWrite(e)
		e.setAside = &reason{cause: writeRefused, subject: failure.Message}
		if w.Kind == Admission {
			unreserve(w.judges, w.Workload)
			s.shelve(e.object, true)
			e.queuedAt = s.queuedAt(e.object)
			s.startWaiting(e)
		} else {
			s.forgive(e)
		}
		s.setHold(e, e.object)
	}
	s.retries = append(s.retries, next)
}

func (e *entry) backOff(now time.Time) retry {
	e.failures++
	return retry{at: now.Add(min(maxRetryDelay, firstRetryDelay<<min(e.failures-1, 20))), entry: e}
}

// postpone takes a waiting Workload out of line for the time of a back-off.
func (s *State) postpone(e *entry, why *reason, now time.Time) {
	e.setAside, s.retries = why, append(s.retries, e.backOff(now))
	s.place(e)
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
		case r.write == nil && e.hold != nil && e.setAside != nil:
			e.setAside = nil
			s.stir(e.hold.cluster, wakeLater)
		}
		return true
	})
	return writes
}
