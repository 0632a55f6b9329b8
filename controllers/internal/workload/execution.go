package workload

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// limitExecution deactivates a Workload whose runs add up to its maximumExecutionTimeSeconds.
func limitExecution(f facts) plan {
	limit := f.w.Spec.MaximumExecutionTimeSeconds
	if limit == nil || !workload.IsActive(f.w) || workload.DeactivatedBySluice(f.w) != nil {
		return plan{}
	}
	admitted := workload.ConditionIf(f.w, kueue.WorkloadAdmitted, metav1.ConditionTrue)
	if admitted == nil {
		return plan{}
	}
	left := seconds(*limit) - seconds(ptr.Deref(f.w.Status.AccumulatedPastExecutionTimeSeconds, 0))
	// The admission was at some point of the stored second. Counted from its start, a short limit could be over at once.
	if due := f.deadline(admitted.LastTransitionTime.Add(time.Second), left); due.After(f.now) {
		return plan{recheck: due}
	}
	p := f.target(kueue.WorkloadMaximumExecutionTimeExceeded, "exceeding the maximum execution time")
	p.object.Status.AccumulatedPastExecutionTimeSeconds = nil
	p.event = events.Event{
		Warning: true, Reason: kueue.WorkloadMaximumExecutionTimeExceeded, Message: fmt.Sprintf("The maximum execution time (%ds) exceeded", *limit),
	}
	return p
}
