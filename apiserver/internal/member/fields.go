package member

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// In this file, old is empty for a new Workload.

const onlyReports = "a member may only report that their work is ready, finished or stopped"

// claimsPriority reports whether a write needs a class to justify it. What an administrator has set may be given up,
// or stay for the work that it was meant for.
func claimsPriority(w, old *kueue.Workload) bool {
	priority, before := ptr.Deref(w.Spec.Priority, 0), ptr.Deref(old.Spec.Priority, 0)
	if priority == before && ptr.Equal(w.Spec.PriorityClassRef, old.Spec.PriorityClassRef) {
		return priority > 0 && asksForOther(w, old)
	}
	return w.Spec.PriorityClassRef != nil || priority != 0 || before < 0
}

func asksForOther(w, old *kueue.Workload) bool {
	return w.Spec.QueueName != old.Spec.QueueName || !equality.Semantic.DeepEqual(w.Spec.PodSets, old.Spec.PodSets)
}

// checkSpec closes what validation leaves open, as it trusts the writer.
func checkSpec(w, old *kueue.Workload) field.ErrorList {
	moved, path := w.Spec.QueueName != old.Spec.QueueName, field.NewPath("spec")
	// By way of an empty name, running work could slip out of a LocalQueue that is drained.
	if moved && workload.HoldsQuota(old) {
		return field.ErrorList{field.Forbidden(path.Child("queueName"), "a member may not change it while quota is reserved")}
	}
	// Only an eviction resets the checks, so an approval would carry over to whatever is asked for after a release.
	approved := slices.ContainsFunc(old.Status.AdmissionChecks, func(check kueue.AdmissionCheckState) bool { return check.State == kueue.CheckStateReady })
	if approved && asksForOther(w, old) {
		return field.ErrorList{field.Forbidden(path, "a member may not change queueName or podSets while an admission check is Ready")}
	}
	return nil
}

// checkOwned keeps a member from freeing or shrinking the quota of a job whose pods run on.
func checkOwned(w, old *kueue.Workload) field.ErrorList {
	if !equality.Semantic.DeepEqual(w.OwnerReferences, old.OwnerReferences) {
		return field.ErrorList{field.Forbidden(field.NewPath("metadata", "ownerReferences"), "a member may not change them")}
	}
	if len(w.OwnerReferences) == 0 {
		return nil
	}
	unchanged := *old
	unchanged.Spec.Active = w.Spec.Active
	unchanged.TypeMeta, unchanged.ManagedFields, unchanged.Generation, unchanged.ResourceVersion = w.TypeMeta, w.ManagedFields, w.Generation, w.ResourceVersion
	if !equality.Semantic.DeepEqual(w, &unchanged) {
		return field.ErrorList{field.Forbidden(field.NewPath("metadata", "ownerReferences"), "of a Workload that has an owner, a member may change only spec.active")}
	}
	return nil
}

// checkStatus names what a member may change, so that a field which Kueue adds later is closed to them.
func checkStatus(w, old *kueue.Workload) (errs field.ErrorList) {
	now, allowed, path := &w.Status, old.Status, field.NewPath("status")
	// Conditions are judged one by one, below.
	allowed.Conditions, allowed.ReclaimablePods = now.Conditions, now.ReclaimablePods
	if now.Admission == nil {
		allowed.Admission = nil
	}
	if now.ResourceRequests == nil {
		allowed.ResourceRequests = nil
	}
	if ptr.Deref(now.AccumulatedPastExecutionTimeSeconds, 0) >= ptr.Deref(allowed.AccumulatedPastExecutionTimeSeconds, 0) {
		allowed.AccumulatedPastExecutionTimeSeconds = now.AccumulatedPastExecutionTimeSeconds
	}
	for f, value := range reflect.ValueOf(*now).Fields() {
		if !equality.Semantic.DeepEqual(value.Interface(), reflect.ValueOf(allowed).FieldByIndex(f.Index).Interface()) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			errs = append(errs, field.Forbidden(path.Child(name), onlyReports))
		}
	}
	for _, c := range slices.Concat(now.Conditions, old.Status.Conditions) {
		after, before := meta.FindStatusCondition(now.Conditions, c.Type), meta.FindStatusCondition(old.Status.Conditions, c.Type)
		if !sameCondition(after, before) && !mayReport(c.Type, after, w, old) {
			return append(errs, field.Forbidden(path.Child("conditions").Key(c.Type), onlyReports))
		}
	}
	return errs
}

// sameCondition overlooks the generation, which Kueue's libraries refresh in what they send back.
func sameCondition(a, b *metav1.Condition) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message && a.LastTransitionTime.Equal(&b.LastTransitionTime)
}

// mayReport judges a change to one condition, which after is nil if the write removes.
func mayReport(conditionType string, after *metav1.Condition, w, old *kueue.Workload) bool {
	finished := workload.Is(w, kueue.WorkloadFinished)
	released := w.Status.Admission == nil || meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved)
	switch {
	case conditionType == kueue.WorkloadFinished:
		// A finished Workload keeps its admission, so taking this back would take the quota again.
		return finished || !workload.Is(old, kueue.WorkloadFinished)
	case conditionType == kueue.WorkloadPodsReady:
		return true
	case finished && after == nil:
		// A merge patch of the list drops the others, which no longer matter.
		return true
	case conditionType == kueue.WorkloadQuotaReserved, conditionType == kueue.WorkloadAdmitted:
		return (released || finished) && (after == nil || after.Status == metav1.ConditionFalse)
	default:
		return conditionType == kueue.WorkloadRequeued && released
	}
}
