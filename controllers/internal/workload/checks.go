package workload

import (
	"fmt"
	"strings"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// syncChecks follows the queue's list of checks. The scheduler does the same as it reserves quota.
func syncChecks(f facts) plan {
	if f.cluster == nil || len(f.w.Status.AdmissionChecks)+len(workload.ChecksOf(f.cluster)) == 0 {
		return plan{}
	}
	if w := workload.Edit(f.w); workload.SyncChecks(w, f.cluster, f.now) {
		return newStatus(w)
	}
	return plan{}
}

// delayForRetry keeps the Workload out of its queue for the longest delay that a check in Retry asks for.
func delayForRetry(f facts) plan {
	var until time.Time
	for _, check := range f.w.Status.AdmissionChecks {
		if check.State == kueue.CheckStateRetry && check.RequeueAfterSeconds != nil {
			until = latest(until, check.LastTransitionTime.Add(seconds(*check.RequeueAfterSeconds)))
		}
	}
	if !workload.IsActive(f.w) || !until.After(f.now) || !until.After(requeueAt(f.w)) {
		return plan{}
	}
	w := workload.Edit(f.w)
	setRequeueState(w, requeueCount(w), until)
	return newStatus(w)
}

// obeyChecks deactivates a Workload with quota that a check rejects, and evicts one that a check wants retried.
func obeyChecks(f facts) plan {
	if f.w.Status.Admission == nil || workload.Is(f.w, kueue.WorkloadEvicted) {
		return plan{}
	}
	var rejected []string
	var event events.Event
	for _, check := range f.w.Status.AdmissionChecks {
		if check.State != kueue.CheckStateRejected {
			continue
		}
		if rejected = append(rejected, string(check.Name)); len(rejected) == 1 {
			event = events.Event{
				Warning: true, Reason: "AdmissionCheckRejected",
				Message: fmt.Sprintf("Deactivating workload because AdmissionCheck for %s was Rejected: %s", check.Name, check.Message),
			}
		}
	}
	if rejected != nil {
		p := f.target(kueue.WorkloadEvictedByAdmissionCheck, "Admission check(s): "+strings.Join(rejected, ",")+", were rejected")
		p.event = event
		return p
	}
	if workload.ChecksIn(f.w, kueue.CheckStateRetry) != nil {
		return f.evict(workload.Edit(f.w), workload.Eviction{Reason: kueue.WorkloadEvictedByAdmissionCheck, Message: "At least one admission check is false"})
	}
	return plan{}
}
