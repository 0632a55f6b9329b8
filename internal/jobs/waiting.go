package jobs

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// create is the last rule for a job without a Workload.
func create(s situation) (plan, bool) {
	switch {
	case s.w != nil:
		return plan{}, false
	case s.Started || s.Active:
		// It ran without an admission. It queues once it has been stopped.
		return plan{recheck: podsInterval}, true
	}
	spec, err := s.request()
	if err != nil {
		return plan{obstacle: err}, true
	}
	if p, taken := s.claim(); taken {
		return p, true
	}
	if s.prebuilt() != "" {
		return plan{obstacle: fmt.Errorf("the prebuilt Workload %q does not exist", s.workloadName)}, true
	}
	if err := s.setPriority(&spec); err != nil {
		return plan{obstacle: err}, true
	}
	return plan{verb: createWorkload, workload: s.newWorkload(spec)}, true
}

// claim reports whether the name of the job's Workload is taken. Only a prebuilt one without an owner can be had.
func (s situation) claim() (plan, bool) {
	switch w := s.namesake; {
	case w == nil:
		return plan{}, false
	case ownerUIDs(w).Has(s.Lead.GetUID()):
		// It is the job's own, and on its way to the list of those.
		return plan{recheck: podsInterval}, true
	case s.parent != nil && len(w.OwnerReferences) == 0 && w.Annotations[GroupWorkloadAnnotation] == "true" && workload.Is(w, kueue.WorkloadFinished):
		// The parent was deleted without its Pods, and has been made again.
		return discard(w), true
	case s.prebuilt() != "" && len(w.OwnerReferences) == 0 && w.DeletionTimestamp == nil:
		return plan{verb: writeWorkload, workload: s.owned(w)}, true
	}
	return plan{obstacle: fmt.Errorf("the name of its Workload, %q, is taken by one that is not its own", s.workloadName)}, true
}

// follow carries the edits of a waiting job over to its Workload.
func follow(s situation) (plan, bool) {
	if s.Started || s.Active || s.record != nil || s.w.DeletionTimestamp != nil {
		return plan{}, false
	}
	spec, err := s.request()
	if err != nil {
		return plan{obstacle: err}, true
	}
	if s.prebuilt() != "" {
		return s.followPrebuilt(&spec)
	}
	if sameRequest(&spec, &s.w.Spec) {
		return plan{}, false
	}
	if s.w.Status.Admission != nil {
		return reset(s.w).after(liveJobAndPods), true
	}
	if err := s.setPriority(&spec); err != nil {
		return plan{obstacle: err}, true
	}
	w := workload.Edit(s.w)
	spec.Active = w.Spec.Active
	// The status may not speak of more pods than the spec has.
	if w.Spec = spec; exceedsSpec(w) {
		w.Spec, w.Status.ReclaimablePods = s.w.Spec, nil
		return newStatus(w), true
	}
	return plan{verb: writeWorkload, workload: w}, true
}

func exceedsSpec(w *kueue.Workload) bool {
	return slices.ContainsFunc(w.Status.ReclaimablePods, func(pods kueue.ReclaimablePod) bool {
		set := workload.PodSet(w, pods.Name)
		return set == nil || pods.Count > set.Count
	})
}

func (s situation) followPrebuilt(spec *kueue.WorkloadSpec) (plan, bool) {
	if !sameCost(spec, &s.w.Spec) {
		p := s.failure(kueue.WorkloadFinishedReasonOutOfSync, "The prebuilt Workload does not have the job's pod counts, resources and maximum time")
		return p.after(liveJob), true
	}
	if spec.QueueName == s.w.Spec.QueueName || s.w.Status.Admission != nil {
		return plan{}, false
	}
	w := workload.Edit(s.w)
	w.Spec.QueueName = spec.QueueName
	return plan{verb: writeWorkload, workload: w}, true
}

// reset takes back a reservation that no pod has used, with all that was said of it. The place in line stays.
func reset(w *kueue.Workload) plan {
	w = workload.Edit(w)
	w.Status = kueue.WorkloadStatus{SchedulingStats: w.Status.SchedulingStats, AccumulatedPastExecutionTimeSeconds: w.Status.AccumulatedPastExecutionTimeSeconds}
	return newStatus(w)
}

// prioritize follows the job's WorkloadPriorityClass. With quota reserved, one can only be swapped for another.
func prioritize(s situation) (plan, bool) {
	name, current := s.Lead.GetLabels()[PriorityClassLabel], ptr.Deref(s.w.Spec.PriorityClassRef, kueue.PriorityClassRef{})
	if name == "" || s.prebuilt() != "" || current == *kueue.NewWorkloadPriorityClassRef(name) ||
		current.Kind != kueue.WorkloadPriorityClassKind && s.w.Status.Admission != nil {
		return plan{}, false
	}
	w := workload.Edit(s.w)
	if err := s.setPriority(&w.Spec); err != nil {
		return plan{obstacle: err}, true
	}
	return plan{verb: writeWorkload, workload: w}, true
}
