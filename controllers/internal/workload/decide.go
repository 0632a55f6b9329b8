package workload

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// facts is all that a decision depends on. None of it is changed.
type facts struct {
	w *kueue.Workload
	// local and cluster are nil if they do not exist.
	local    *kueue.LocalQueue
	cluster  *kueue.ClusterQueue
	settings *config.Settings
	now      time.Time
	// presentSince is the end of Sluice's last absence.
	presentSince time.Time
}

type verb int

const (
	leave verb = iota
	writeStatus
	writeObject
	deleteObject
)

// plan is either one write, by compare-and-swap, or a time to look again. The zero plan is neither.
type plan struct {
	verb   verb
	object *kueue.Workload
	// event, if it has a reason, is recorded once the write is stored.
	event   events.Event
	recheck time.Time
}

// decide returns the write of the first rule that has one, or else the earliest time at which one may.
// It is called for every change to every Workload, so a rule that does not apply allocates nothing.
func decide(f facts) (result plan) {
	if isAbandoned(f.w) {
		return withoutFinalizer(f.w)
	}
	if workload.Is(f.w, kueue.WorkloadFinished) {
		return expireFinished(f)
	}
	for _, rule := range [...]func(facts) plan{
		completeRelease, deactivate, syncChecks, syncAdmitted, delayForRetry, obeyChecks, requeue,
		obeyQueues, awaitPods, limitExecution, expireDeactivated,
	} {
		p := rule(f)
		if p.verb != leave {
			return p
		}
		if !p.recheck.IsZero() && (result.recheck.IsZero() || p.recheck.Before(result.recheck)) {
			result.recheck = p.recheck
		}
	}
	return result
}

// clusterQueueOf names the queue that a Workload holds quota in, or else the one that it waits in.
func clusterQueueOf(w *kueue.Workload, local *kueue.LocalQueue) kueue.ClusterQueueReference {
	switch {
	case w.Status.Admission != nil:
		return w.Status.Admission.ClusterQueue
	case local != nil:
		return local.Spec.ClusterQueue
	}
	return ""
}

func newStatus(w *kueue.Workload) plan { return plan{verb: writeStatus, object: w} }

func (f facts) set(w *kueue.Workload, condition string, status metav1.ConditionStatus, reason, message string) {
	workload.SetCondition(w, f.now, metav1.Condition{Type: condition, Status: status, Reason: reason, Message: message})
}

// evict takes a Workload from Edit. As in Kueue, there is an Event only if it had quota to lose.
func (f facts) evict(w *kueue.Workload, eviction workload.Eviction) plan {
	workload.Evict(w, f.now, eviction)
	p := newStatus(w)
	if w.Status.Admission != nil {
		p.event = events.Event{Reason: eviction.EventReason(), Message: eviction.Message}
	}
	return p
}
