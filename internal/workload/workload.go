// Package workload reads and edits the status of Kueue's Workloads, for the parts that share it.
package workload

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	// QueuedAtAnnotation holds the time of arrival to the nanosecond, in RFC 3339.
	// The creation timestamp has only seconds, which is too coarse to keep a queue in order.
	QueuedAtAnnotation = "sluice.dev/queued-at"
	// QueuedAtLayout has a fixed width, so that the annotation also sorts as text.
	QueuedAtLayout = "2006-01-02T15:04:05.000000000Z07:00"
)

// QueuedAt is when a Workload, or the job that it stands for, arrived.
func QueuedAt(object metav1.Object) time.Time {
	if at, err := time.Parse(time.RFC3339Nano, object.GetAnnotations()[QueuedAtAnnotation]); err == nil {
		return at
	}
	return object.GetCreationTimestamp().Time
}

// Waited is the time since the Workload last joined its queue.
func Waited(w *kueue.Workload, now time.Time) time.Duration {
	if requeued := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadRequeued); requeued != nil {
		return max(0, now.Sub(requeued.LastTransitionTime.Time))
	}
	// The time of arrival is the finer one, but an administrator may have set it back.
	return max(0, min(now.Sub(QueuedAt(w)), now.Sub(w.CreationTimestamp.Time)))
}

// Is reports whether a condition is true.
func Is(w *kueue.Workload, condition string) bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, condition)
}

// ConditionIf returns a condition if it has that status, or else nil.
func ConditionIf(w *kueue.Workload, condition string, status metav1.ConditionStatus) *metav1.Condition {
	if c := meta.FindStatusCondition(w.Status.Conditions, condition); c != nil && c.Status == status {
		return c
	}
	return nil
}

// IsActive is false of a Workload that has been deactivated.
func IsActive(w *kueue.Workload) bool { return ptr.Deref(w.Spec.Active, true) }

// HoldsQuota reports whether the Workload is charged. The admission decides that, not a condition.
func HoldsQuota(w *kueue.Workload) bool {
	return w.Status.Admission != nil && !Is(w, kueue.WorkloadFinished)
}

// Edit returns a copy whose status fields and conditions can be set. It shares all else with w.
func Edit(w *kueue.Workload) *kueue.Workload {
	edited := *w
	edited.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &edited
}

// WithoutFinalizer is Edit, less a finalizer.
func WithoutFinalizer(w *kueue.Workload, finalizer string) *kueue.Workload {
	w = Edit(w)
	w.Finalizers = slices.DeleteFunc(slices.Clone(w.Finalizers), func(name string) bool { return name == finalizer })
	return w
}

// SetCondition sets a condition as observed now.
func SetCondition(w *kueue.Workload, now time.Time, condition metav1.Condition) {
	condition.ObservedGeneration, condition.LastTransitionTime = w.Generation, metav1.NewTime(now)
	condition.Message = Truncate(condition.Message)
	meta.SetStatusCondition(&w.Status.Conditions, condition)
}

// SetReserved makes the conditions say that the Workload has its admission.
func SetReserved(w *kueue.Workload, now time.Time) {
	SetCondition(w, now, metav1.Condition{
		Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionTrue,
		Reason: kueue.WorkloadQuotaReserved, Message: "Quota reserved in ClusterQueue " + string(w.Status.Admission.ClusterQueue),
	})
	SyncAdmitted(w, now)
}

func isReserved(w *kueue.Workload) bool {
	return w.Status.Admission != nil && Is(w, kueue.WorkloadQuotaReserved)
}

// AdmittedIsCurrent reports whether the Admitted condition agrees with the reservation and the checks.
// Work that has started stays admitted for as long as it holds quota, whatever becomes of its checks.
func AdmittedIsCurrent(w *kueue.Workload) bool {
	if Is(w, kueue.WorkloadAdmitted) {
		return isReserved(w)
	}
	return !isReserved(w) || !checksAreReady(w) || Is(w, kueue.WorkloadEvicted)
}

// SyncAdmitted brings the Admitted condition up to date, and adds a run that has ended to the time used.
func SyncAdmitted(w *kueue.Workload, now time.Time) {
	if AdmittedIsCurrent(w) {
		return
	}
	condition := metav1.Condition{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue, Reason: "Admitted", Message: "The workload is admitted"}
	if Is(w, kueue.WorkloadAdmitted) {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "NoReservation", "The workload has no reservation"
		if !checksAreReady(w) {
			condition.Reason, condition.Message = "NoReservationUnsatisfiedChecks", "The workload has no reservation and not all checks ready"
		}
		w.Status.AccumulatedPastExecutionTimeSeconds = new(SecondsUsed(w, now))
	}
	SetCondition(w, now, condition)
}

// SecondsUsed is for how long the Workload has been admitted, in earlier runs and in the present one.
func SecondsUsed(w *kueue.Workload, now time.Time) int32 {
	used := int64(ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0))
	if admitted := ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue); admitted != nil {
		used += int64(max(0, now.Sub(admitted.LastTransitionTime.Time)) / time.Second)
	}
	return int32(min(used, math.MaxInt32))
}

// PodSet returns the pod set of that name, or nil.
func PodSet(w *kueue.Workload, name kueue.PodSetReference) *kueue.PodSet {
	for i := range w.Spec.PodSets {
		if w.Spec.PodSets[i].Name == name {
			return &w.Spec.PodSets[i]
		}
	}
	return nil
}

// RemainingPods is a set's count without the pods that are no longer needed.
func RemainingPods(w *kueue.Workload, set *kueue.PodSet) int32 {
	for _, reclaimable := range w.Status.ReclaimablePods {
		if reclaimable.Name == set.Name {
			return max(0, set.Count-reclaimable.Count)
		}
	}
	return set.Count
}

// PodsToRun is how many of an admitted set's pods are still needed.
func PodsToRun(w *kueue.Workload, assigned kueue.PodSetAssignment) int32 {
	set := PodSet(w, assigned.Name)
	if set == nil {
		return 0
	}
	return min(ptr.Deref(assigned.Count, set.Count), RemainingPods(w, set))
}
