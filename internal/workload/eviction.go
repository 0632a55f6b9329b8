package workload

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// maxMessageLength is that of the message of a condition or a check.
const maxMessageLength = 32768

// Eviction is why a Workload must stop.
type Eviction struct {
	Reason string
	// Cause, if any, narrows the reason down.
	Cause   kueue.EvictionUnderlyingCause
	Message string
}

// DeactivatedDueTo begins the Evicted reason of a Workload that Sluice itself deactivated. The cause follows.
const DeactivatedDueTo = kueue.WorkloadDeactivated + "DueTo"

func (e Eviction) conditionReason() string {
	if e.Reason == kueue.WorkloadDeactivated && e.Cause != "" {
		return DeactivatedDueTo + string(e.Cause)
	}
	return e.Reason
}

// EventReason is that of the Event which reports the eviction.
func (e Eviction) EventReason() string { return "EvictedDueTo" + e.conditionReason() }

// Evict asks the owner of a Workload from Edit to stop it. The quota stays taken until the owner gives it back.
func Evict(w *kueue.Workload, now time.Time, eviction Eviction) {
	SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: eviction.conditionReason(), Message: eviction.Message})
	w.Status.ClusterName, w.Status.NominatedClusterNames, w.Status.UnhealthyNodes = nil, nil, nil
	resetChecks(w, now)

	counts := slices.Clone(ptr.Deref(w.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions)
	i := slices.IndexFunc(counts, func(c kueue.WorkloadSchedulingStatsEviction) bool {
		return c.Reason == eviction.Reason && c.UnderlyingCause == eviction.Cause
	})
	if i < 0 {
		i, counts = len(counts), append(counts, kueue.WorkloadSchedulingStatsEviction{Reason: eviction.Reason, UnderlyingCause: eviction.Cause})
	}
	counts[i].Count++
	w.Status.SchedulingStats = &kueue.SchedulingStats{Evictions: counts}
}

// Release is the owner's answer to an eviction for that reason, on a Workload from Edit. One that was preempted
// waits again at once, and the workload controller requeues the others.
func Release(w *kueue.Workload, now time.Time, reason, message string) {
	requeued := metav1.ConditionFalse
	if reason == kueue.WorkloadEvictedByPreemption || reason == kueue.WorkloadEvictedDueToNodeFailures {
		requeued = metav1.ConditionTrue
	}
	SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadRequeued, Status: requeued, Reason: reason, Message: message})
	Unreserve(w, now, message)
}

// Unreserve gives the quota of a Workload from Edit back.
func Unreserve(w *kueue.Workload, now time.Time, message string) {
	w.Status.Admission = nil
	SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending", Message: message})
	SyncAdmitted(w, now)
}

// Evictions is how often the Workload has been evicted, which tells its runs apart.
func Evictions(w *kueue.Workload) (count int32) {
	for _, eviction := range ptr.Deref(w.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		count += eviction.Count
	}
	return count
}

// EvictedBy returns the Evicted condition if it is true for that reason, or else nil.
func EvictedBy(w *kueue.Workload, reason string) *metav1.Condition {
	if c := ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue); c != nil && c.Reason == reason {
		return c
	}
	return nil
}

// DeactivatedBySluice returns the Evicted condition if it records a deactivation that Sluice decided, or else nil.
func DeactivatedBySluice(w *kueue.Workload) *metav1.Condition {
	if c := ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue); c != nil && strings.HasPrefix(c.Reason, DeactivatedDueTo) {
		return c
	}
	return nil
}

// Truncate cuts a message to what a condition or a check may have.
func Truncate(message string) string {
	const ellipsis = " ..."
	if len(message) <= maxMessageLength {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageLength-len(ellipsis)], "") + ellipsis
}
