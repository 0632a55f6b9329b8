package jobs

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// letGo deals with a job that is being deleted, or is not Sluice's to queue.
func letGo(s situation) (plan, bool) {
	if s.isManaged() && !s.Deleted {
		return plan{}, false
	}
	// An orphaned Workload is to stay. The host's collector takes its owner away, and decideOrphan does the rest.
	if s.w != nil && !slices.Contains(s.Lead.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		if p := discard(s.w); p.verb != leave {
			return p, true
		}
	}
	// An owner that was migrated has no record until it gets its stamp.
	if s.mode == leading && s.ancestor != nil && s.selected && s.Started && stampOf(s.ancestor) != "" && RecordOn(s.ancestor) == nil {
		return s.stopping(Cause{"NotAdmitted", "Its owner " + s.ancestor.GetName() + " is not admitted"}).after(liveJob), true
	}
	return s.done(), true
}

func finish(s situation) (plan, bool) {
	switch {
	case s.Outcome == nil:
		return plan{}, false
	case s.w == nil:
		return s.done(), true
	case workload.Is(s.w, kueue.WorkloadFinished):
		return retire(s)
	case s.Outcome.Succeeded:
		return finished(s.w, s.now, kueue.WorkloadFinishedReasonSucceeded, s.Outcome.Message), true
	}
	return finished(s.w, s.now, kueue.WorkloadFinishedReasonFailed, s.Outcome.Message), true
}

// retire leaves nothing to hold up the deletion of a finished Workload, or of its job.
func retire(s situation) (plan, bool) {
	if s.w == nil || !workload.Is(s.w, kueue.WorkloadFinished) {
		return plan{}, false
	}
	if p := withoutFinalizer(s.w); p.verb != leave {
		return p, true
	}
	return s.done(), true
}

func (s situation) done() plan {
	if s.mode != leading {
		return plan{}
	}
	return editing(s.job.Tidy(true))
}

// expire deletes a job that Sluice deactivated, once its retention is over. The Workload goes with it.
func expire(s situation) (plan, bool) {
	policies, evicted := s.settings.ObjectRetentionPolicies, workload.DeactivatedBySluice(s.w)
	if policies == nil || policies.Workloads == nil || policies.Workloads.AfterDeactivatedByKueue == nil || workload.IsActive(s.w) || evicted == nil {
		return plan{}, false
	}
	if left := evicted.LastTransitionTime.Add(policies.Workloads.AfterDeactivatedByKueue.Duration).Sub(s.now); left > 0 {
		return plan{recheck: left}, true
	}
	var edits []Edit
	for _, object := range s.objects {
		if object.GetDeletionTimestamp() == nil {
			edits = append(edits, Edit{Old: object})
		}
	}
	p := editing(edits).after(liveJob)
	p.event = events.Event{Reason: "Deleted", Message: "Deleted, as its Workload has been deactivated for longer than its retention"}
	return p, true
}

// isOrphan reports whether a Workload was a job's, and outlived it by an orphaning deletion.
func isOrphan(w *kueue.Workload) bool {
	return len(w.OwnerReferences) == 0 && slices.Contains(w.Finalizers, kueue.ResourceInUseFinalizerName) &&
		(w.Labels[UIDLabel] != "" || w.Annotations[GroupWorkloadAnnotation] == "true")
}

// decideOrphan frees the quota that nobody else is left to give back.
func decideOrphan(w *kueue.Workload, now time.Time) plan {
	if workload.Is(w, kueue.WorkloadFinished) {
		return withoutFinalizer(w)
	}
	return finished(w, now, "OwnerNotFound", "The job was deleted, and left its Workload behind")
}
