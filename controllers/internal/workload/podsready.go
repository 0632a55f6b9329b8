package workload

import (
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// awaitPods evicts admitted work whose pods are not ready in time, or deactivates it if that has happened too often.
func awaitPods(f facts) plan {
	if f.settings.WaitForPodsReady == nil || !workload.Is(f.w, kueue.WorkloadAdmitted) || workload.Is(f.w, kueue.WorkloadEvicted) {
		return plan{}
	}
	cause, due := f.podsDeadline()
	if due.IsZero() || due.After(f.now) {
		return plan{recheck: due}
	}
	strategy, count := f.settings.WaitForPodsReady.RequeuingStrategy, requeueCount(f.w)
	if strategy.BackoffLimitCount != nil && count >= *strategy.BackoffLimitCount {
		return f.target(kueue.WorkloadRequeuingLimitExceeded, "exceeding the maximum number of re-queuing retries")
	}
	w, delay := workload.Edit(f.w), workload.BackoffSeconds(*strategy.BackoffBaseSeconds, *strategy.BackoffMaxSeconds, count)
	setRequeueState(w, min(count, math.MaxInt32-1)+1, latest(requeueAt(w), f.now.Add(seconds(delay))))
	return f.evict(w, workload.Eviction{
		Reason: kueue.WorkloadEvictedByPodsReadyTimeout, Cause: cause, Message: fmt.Sprintf("Exceeded the PodsReady timeout %s/%s", w.Namespace, w.Name),
	})
}

// podsDeadline says what an admitted Workload waits for and until when. The time is zero if there is no limit.
func (f facts) podsDeadline() (kueue.EvictionUnderlyingCause, time.Time) {
	limits := f.settings.WaitForPodsReady
	admitted := workload.ConditionIf(f.w, kueue.WorkloadAdmitted, metav1.ConditionTrue).LastTransitionTime.Time
	switch ready := meta.FindStatusCondition(f.w.Status.Conditions, kueue.WorkloadPodsReady); {
	case ready != nil && ready.Status == metav1.ConditionTrue:
	// Older versions of Kueue's libraries give the condition's type as its reason.
	case ready == nil, ready.Reason == kueue.WorkloadWaitForStart, ready.Reason == kueue.WorkloadPodsReady:
		return kueue.WorkloadWaitForStart, f.deadline(admitted, limits.Timeout.Duration)
	case ready.Reason == kueue.WorkloadWaitForRecovery && limits.RecoveryTimeout != nil && limits.RecoveryTimeout.Duration > 0:
		// A failure in an earlier run does not count against this one.
		return kueue.WorkloadWaitForRecovery, f.deadline(latest(admitted, ready.LastTransitionTime.Time), limits.RecoveryTimeout.Duration)
	}
	return "", time.Time{}
}
