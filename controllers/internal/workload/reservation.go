package workload

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// completeRelease removes an admission that the owner gave up by its condition alone, as Kueue allows.
func completeRelease(f facts) plan {
	if f.w.Status.Admission == nil || !meta.IsStatusConditionFalse(f.w.Status.Conditions, kueue.WorkloadQuotaReserved) {
		return plan{}
	}
	w := workload.Edit(f.w)
	w.Status.Admission = nil
	workload.SyncAdmitted(w, f.now)
	return newStatus(w)
}

// syncAdmitted makes the conditions agree with the admission and the checks.
func syncAdmitted(f facts) plan {
	// An admission can lose its conditions to a merge patch of the list. The work may well be running, so it counts.
	if f.w.Status.Admission != nil && !workload.Is(f.w, kueue.WorkloadQuotaReserved) {
		w := workload.Edit(f.w)
		workload.SetReserved(w, f.now)
		return newStatus(w)
	}
	if workload.AdmittedIsCurrent(f.w) {
		return plan{}
	}
	p := newStatus(workload.Edit(f.w))
	if workload.SyncAdmitted(p.object, f.now); workload.Is(p.object, kueue.WorkloadAdmitted) {
		waited := f.now.Sub(workload.ConditionIf(f.w, kueue.WorkloadQuotaReserved, metav1.ConditionTrue).LastTransitionTime.Time)
		p.event = events.Event{
			Reason:  "Admitted",
			Message: fmt.Sprintf("Admitted by ClusterQueue %s, wait time since reservation was %.0fs", f.w.Status.Admission.ClusterQueue, waited.Seconds()),
		}
	}
	return p
}
