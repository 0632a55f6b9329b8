package run

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

// The rules in this file do no I/O. In each, w is the stored Workload of the run, or nil if there is none.

// record is what the runner knows, which is the truth if the server's data was lost or is old.
type record struct {
	// template is the Workload as it was submitted, without the run's marks.
	template *kueue.Workload
	run      runs.Run
	// last is the Workload as last seen, and admitted as last seen with the admission that the command used.
	last, admitted *kueue.Workload
	// discarded is a Workload whose deletion is the runner's own doing, and so stops nothing.
	discarded types.UID
}

type verb int

const (
	leave verb = iota
	create
	update
	updateStatus
	remove
)

// step is at most one write, or else the end of a phase.
type step struct {
	verb   verb
	object *kueue.Workload
	// asMember is created instead if the object is forbidden.
	asMember *kueue.Workload
	// isOptional says that a member is expected to be refused.
	isOptional bool

	start bool
	stop  *cause
}

// owns is false for another's Workload that has taken the name.
func (r *record) owns(w *kueue.Workload) bool {
	run, _ := runs.Of(w)
	return run.ID == r.run.ID || r.last != nil && r.last.UID == w.UID
}

// whileWaiting ends with an admission that the command may use.
func (r *record) whileWaiting(w *kueue.Workload, now time.Time) step {
	if s, applies := r.inAnyPhase(w); applies {
		return s
	}
	eviction := workload.ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue)
	switch {
	case eviction != nil && !workload.IsActive(w) && causeOf(eviction).kind != evicted:
		return step{stop: causeOf(eviction)}
	case w.Status.Admission == nil:
		return step{}
	case eviction != nil:
		w = workload.Edit(w)
		workload.Release(w, now, eviction.Reason, eviction.Message)
		return released(w, now)
	case r.hasUsed(w):
		w = workload.Edit(w)
		workload.Unreserve(w, now, "The command had stopped since this admission")
		return released(w, now)
	}
	// A command can use up its time while it is being stopped, and be admitted again before the server has noticed.
	if left, isLimited := timeLeft(w); isLimited && left <= 0 {
		return step{stop: &cause{timedOut, outOfTime}}
	}
	return step{start: workload.Is(w, kueue.WorkloadAdmitted) && workload.IsActive(w)}
}

func released(w *kueue.Workload, now time.Time) step {
	workload.SetCondition(w, now, metav1.Condition{
		Type: kueue.WorkloadPodsReady, Status: metav1.ConditionFalse, Reason: kueue.WorkloadWaitForStart, Message: "The command does not run",
	})
	return step{verb: updateStatus, object: w}
}

// hasUsed recognizes an admission from a backup, whose eviction the server has forgotten.
func (r *record) hasUsed(w *kueue.Workload) bool {
	return r.admitted != nil && r.admitted.UID == w.UID && workload.Is(w, kueue.WorkloadAdmitted) &&
		workload.Evictions(w) <= workload.Evictions(r.admitted) && !admittedAt(w).After(admittedAt(r.admitted))
}

// whileRunning keeps the command charged, and ends with a recorded reason to stop it.
func (r *record) whileRunning(w *kueue.Workload, now time.Time) step {
	if s, applies := r.inAnyPhase(w); applies {
		return s
	}
	if eviction := workload.ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue); eviction != nil {
		since := admittedAt(r.admitted)
		if eviction.LastTransitionTime.Time.Before(since) && !admittedAt(w).Equal(since) {
			// This is from a backup, and about an earlier start.
			return r.discard(w)
		}
		return step{stop: causeOf(eviction)}
	}
	if w.Status.Admission == nil {
		w, status := workload.Edit(w), r.admitted.Status
		w.Status = kueue.WorkloadStatus{
			Admission: status.Admission, AccumulatedPastExecutionTimeSeconds: status.AccumulatedPastExecutionTimeSeconds, SchedulingStats: status.SchedulingStats,
		}
		workload.SetReserved(w, admittedAt(r.admitted))
		setReady(w, now)
		return step{verb: updateStatus, object: w, isOptional: true}
	}
	if workload.Is(w, kueue.WorkloadAdmitted) {
		if r.admitted = w; !workload.Is(w, kueue.WorkloadPodsReady) {
			w = workload.Edit(w)
			setReady(w, now)
			return step{verb: updateStatus, object: w}
		}
	}
	if stored, _ := runs.Of(w); stored != r.run || !runs.IsHeld(w) {
		return step{verb: update, object: r.run.Mark(w)}
	}
	return step{}
}

func setReady(w *kueue.Workload, now time.Time) {
	workload.SetCondition(w, now, metav1.Condition{
		Type: kueue.WorkloadPodsReady, Status: metav1.ConditionTrue, Reason: kueue.WorkloadStarted, Message: "The command runs",
	})
}

// inAnyPhase deals with a Workload that is missing, deleted or finished. Only the absence stops nothing.
func (r *record) inAnyPhase(w *kueue.Workload) (_ step, applies bool) {
	if w == nil {
		return r.recreate(), true
	}
	finished := workload.ConditionIf(w, kueue.WorkloadFinished, metav1.ConditionTrue)
	switch {
	case w.UID == r.discarded:
		return r.discard(w), true
	case w.DeletionTimestamp != nil:
		return step{stop: &cause{cancelled, "Cancelled"}}, true
	case finished != nil && finished.Reason == runs.ReasonLost:
		// The runner knows better.
		return r.discard(w), true
	case finished != nil:
		return step{stop: &cause{cancelled, "Its Workload was marked as finished"}}, true
	}
	r.last = w
	return step{}, false
}

// recreate keeps the old place in line and any edits, if the user may.
func (r *record) recreate() step {
	plain := r.run.Mark(r.template)
	full := plain.DeepCopy()
	full.Spec = r.last.Spec
	full.Annotations[workload.QueuedAtAnnotation] = r.last.Annotations[workload.QueuedAtAnnotation]
	return step{verb: create, object: full, asMember: plain}
}

// discard makes way for recreate.
func (r *record) discard(w *kueue.Workload) step {
	if r.discarded = w.UID; runs.IsHeld(w) {
		return step{verb: update, object: runs.LetGo(w)}
	}
	if w.DeletionTimestamp == nil {
		return step{verb: remove, object: w}
	}
	return step{}
}

// conclude is for a run of which no process is left. When it has no more to write, the quota is free.
func conclude(w *kueue.Workload, now time.Time, reason, message string, withdrawn bool) step {
	isOver := w.DeletionTimestamp != nil || workload.Is(w, kueue.WorkloadFinished)
	switch {
	case !isOver && withdrawn:
		return step{verb: remove, object: w}
	case !isOver:
		return step{verb: updateStatus, object: runs.Finish(w, now, reason, message)}
	case runs.IsHeld(w):
		return step{verb: update, object: runs.LetGo(w)}
	}
	return step{}
}

func causeOf(eviction *metav1.Condition) *cause {
	switch why, bySluice := strings.CutPrefix(eviction.Reason, workload.DeactivatedDueTo); {
	case why == kueue.WorkloadMaximumExecutionTimeExceeded:
		return &cause{timedOut, outOfTime}
	case bySluice:
		return &cause{refused, eviction.Message}
	}
	return &cause{evicted, "Evicted: " + cmp.Or(eviction.Message, eviction.Reason)}
}

const outOfTime = "Its time is up"

// timeLeft is that of a Workload that starts now.
func timeLeft(w *kueue.Workload) (_ time.Duration, isLimited bool) {
	limit := w.Spec.MaximumExecutionTimeSeconds
	return time.Duration(ptr.Deref(limit, 0)-ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0)) * time.Second, limit != nil
}

// whyWaiting is empty until the server has said.
func whyWaiting(w *kueue.Workload) string {
	if w.Status.Admission != nil {
		return "waits for admission checks"
	}
	if c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved); c != nil {
		return c.Message
	}
	return ""
}

// admittedAt is zero for a Workload that is not admitted.
func admittedAt(w *kueue.Workload) time.Time {
	return ptr.Deref(workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue), metav1.Condition{}).LastTransitionTime.Time
}
