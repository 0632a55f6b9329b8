package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

func (f facts) retention() kueueconfig.WorkloadRetentionPolicy {
	policies := ptr.Deref(f.settings.ObjectRetentionPolicies, kueueconfig.ObjectRetentionPolicies{})
	return ptr.Deref(policies.Workloads, kueueconfig.WorkloadRetentionPolicy{})
}

// expireFinished is the only rule for a finished Workload, which is never rewritten.
func expireFinished(f facts) plan {
	finished := workload.ConditionIf(f.w, kueue.WorkloadFinished, metav1.ConditionTrue)
	return f.expire(finished, f.retention().AfterFinished, "Deleted finished workload due to elapsed retention")
}

// expireDeactivated spares a Workload that holds quota, as its work may still run. It also spares one with
// an owner, which would take the deletion for a loss and start the work afresh.
func expireDeactivated(f facts) plan {
	if workload.IsActive(f.w) || f.w.Status.Admission != nil || len(f.w.OwnerReferences) > 0 {
		return plan{}
	}
	return f.expire(workload.DeactivatedBySluice(f.w), f.retention().AfterDeactivatedByKueue, "Deleted deactivated workload due to elapsed retention")
}

func (f facts) expire(since *metav1.Condition, after *metav1.Duration, message string) plan {
	if since == nil || after == nil {
		return plan{}
	}
	switch due := since.LastTransitionTime.Add(after.Duration); {
	case due.After(f.now):
		return plan{recheck: due}
	case f.w.DeletionTimestamp == nil:
		return plan{verb: deleteObject, object: f.w, event: events.Event{Reason: "Deleted", Message: message}}
	case slices.Contains(f.w.Finalizers, kueue.ResourceInUseFinalizerName):
		return withoutFinalizer(f.w)
	}
	return plan{}
}

// isAbandoned reports whether a deleted Workload has no owner left to remove its finalizer.
func isAbandoned(w *kueue.Workload) bool {
	return w.DeletionTimestamp != nil && len(w.OwnerReferences) == 0 && slices.Contains(w.Finalizers, kueue.ResourceInUseFinalizerName)
}

func withoutFinalizer(w *kueue.Workload) plan {
	return plan{verb: writeObject, object: workload.WithoutFinalizer(w, kueue.ResourceInUseFinalizerName)}
}
