package workload

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

const deactivatedMessage = "The workload is deactivated"

// target has the Workload deactivated. Spec and status cannot change in one write, so the cause is stored first.
func (f facts) target(cause, message string) plan {
	w := workload.Edit(f.w)
	f.set(w, kueue.WorkloadDeactivationTarget, metav1.ConditionTrue, cause, message)
	return newStatus(w)
}

// deactivate leads from a target to spec.active, from that to an eviction, and after the release to a waiting message.
func deactivate(f facts) plan {
	target := workload.ConditionIf(f.w, kueue.WorkloadDeactivationTarget, metav1.ConditionTrue)
	if workload.IsActive(f.w) {
		if target == nil {
			return plan{}
		}
		w := workload.Edit(f.w)
		w.Spec.Active = new(false)
		return plan{verb: writeObject, object: w}
	}
	w := workload.Edit(f.w)
	w.Status.RequeueState = nil
	if target == nil && workload.Is(w, kueue.WorkloadEvicted) && !wasReactivated(w) {
		if f.explainInactive(w) || f.w.Status.RequeueState != nil {
			return newStatus(w)
		}
		return plan{}
	}
	eviction := workload.Eviction{Reason: kueue.WorkloadDeactivated, Message: deactivatedMessage}
	if target != nil {
		eviction.Cause, eviction.Message = kueue.EvictionUnderlyingCause(target.Reason), deactivatedMessage+" due to "+target.Message
	}
	// Retention counts from this eviction, not from an earlier one that is still recorded.
	meta.RemoveStatusCondition(&w.Status.Conditions, kueue.WorkloadEvicted)
	meta.RemoveStatusCondition(&w.Status.Conditions, kueue.WorkloadDeactivationTarget)
	p := f.evict(w, eviction)
	f.explainInactive(w)
	return p
}

// wasReactivated reports whether somebody has undone the deactivation by Sluice that is still recorded.
// If the Workload is inactive again, that is their doing, and retention must not delete it.
func wasReactivated(w *kueue.Workload) bool {
	evicted, requeued := workload.DeactivatedBySluice(w), workload.ConditionIf(w, kueue.WorkloadRequeued, metav1.ConditionTrue)
	return evicted != nil && requeued != nil && requeued.Reason == kueue.WorkloadReactivated && requeued.ObservedGeneration > evicted.ObservedGeneration
}

// explainInactive makes an inactive Workload without quota say why it waits, and reports whether that changed it.
func (f facts) explainInactive(w *kueue.Workload) (changed bool) {
	if w.Status.Admission != nil {
		return false
	}
	message := deactivatedMessage
	if evicted := workload.DeactivatedBySluice(w); evicted != nil {
		message = evicted.Message
		// Kueue's libraries write this as they release. It makes a reactivation pass through requeue.
		if changed = !meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadRequeued); changed {
			f.set(w, kueue.WorkloadRequeued, metav1.ConditionFalse, evicted.Reason, message)
		}
	}
	// OnHold is an owner's mark, which must outlast the deactivation.
	if c := workload.ConditionIf(w, kueue.WorkloadQuotaReserved, metav1.ConditionFalse); c != nil && (c.Message == message || c.Reason == kueue.WorkloadOnHold) {
		return changed
	}
	f.set(w, kueue.WorkloadQuotaReserved, metav1.ConditionFalse, kueue.WorkloadInadmissible, message)
	workload.SyncAdmitted(w, f.now)
	return true
}
