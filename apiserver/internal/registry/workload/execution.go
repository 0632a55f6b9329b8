package workload

import (
	"time"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// countEndedRun adds a run to the time used, unless the write that ends it has done so, as those of Kueue's
// libraries have. That write erases when the run began, so no controller could count it afterwards.
func countEndedRun(w, old *kueue.Workload, now time.Time) {
	if !workload.Is(old, kueue.WorkloadAdmitted) || workload.Is(w, kueue.WorkloadAdmitted) || workload.Is(w, kueue.WorkloadFinished) {
		return
	}
	if used := w.Status.AccumulatedPastExecutionTimeSeconds; used == nil || ptr.Equal(used, old.Status.AccumulatedPastExecutionTimeSeconds) {
		w.Status.AccumulatedPastExecutionTimeSeconds = new(workload.SecondsUsed(old, now))
	}
}
