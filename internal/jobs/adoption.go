package jobs

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// isAhead reports whether the job is in a run that Sluice's store does not know of.
func (s situation) isAhead() bool {
	if s.record == nil || !s.isManaged() || s.Deleted || s.Outcome != nil {
		return false
	}
	return !s.isInRun() || s.w.Spec.QueueName == "" && s.Lead.GetLabels()[QueueLabel] != ""
}

// isInRun reports whether the Workload has the very admission that the record is of.
func (s situation) isInRun() bool {
	return s.record.isFor(s.w) && NewRecord(s.w).AdmittedAt.Equal(&s.record.AdmittedAt)
}

// doubt takes back a reservation that the job does not use. The store is behind, so the job may have been
// evicted since, and its quota given to one that runs.
func doubt(s situation) (plan, bool) {
	if s.w == nil || !workload.HoldsQuota(s.w) || workload.Is(s.w, kueue.WorkloadEvicted) || s.record != nil || s.Started || s.Active || s.Outcome != nil {
		return plan{}, false
	}
	return reset(s.w), true
}

// readopt is for a Workload that vanished without a deletion that Sluice saw. An absence stops nothing.
func readopt(s situation) (plan, bool) {
	// The record on a member that has ended must not let new members past the queue.
	if s.w != nil || s.Group != "" && !s.Active {
		return plan{}, false
	}
	return correct(s)
}

// correct brings the Workload in line with the job's record. A spec cannot change under a reservation, nor
// together with a status, so this takes several steps.
func correct(s situation) (plan, bool) {
	if !s.isAhead() {
		return plan{}, false
	}
	p := s.correction()
	p.adopts, p.proof = true, liveJob
	return p, true
}

func (s situation) correction() plan {
	spec, err := s.recordedSpec()
	switch {
	case err != nil:
		return plan{obstacle: err}
	case s.w == nil:
		if p, taken := s.claim(); taken {
			return p
		}
		if s.mode == leading {
			// The scheduler is at work. It leaves a Workload without a queue alone, and one can be named later.
			spec.QueueName = ""
		}
		return plan{verb: createWorkload, workload: s.newWorkload(spec)}
	case s.w.DeletionTimestamp != nil && !s.isInRun():
		return withoutFinalizer(s.w)
	}
	w := s.owned(s.w)
	fits := sameCost(&spec, &w.Spec) && (w.Spec.QueueName == "" || w.Spec.QueueName == spec.QueueName) &&
		workload.IsActive(w) && ptr.Equal(spec.Priority, w.Spec.Priority) && len(w.Finalizers) == len(s.w.Finalizers)
	switch {
	case s.isInRun():
		w = workload.Edit(s.w)
		w.Spec.QueueName = spec.QueueName
		return plan{verb: writeWorkload, workload: w}
	case w.Status.Admission != nil || !fits && len(w.Status.Conditions)+len(w.Status.ReclaimablePods)+len(w.Status.AdmissionChecks) > 0:
		return reset(s.w)
	case !fits:
		w.Spec = spec
		return plan{verb: writeWorkload, workload: w}
	}
	w.Status = kueue.WorkloadStatus{Admission: &s.record.Admission, AccumulatedPastExecutionTimeSeconds: s.record.EarlierSeconds, SchedulingStats: w.Status.SchedulingStats}
	workload.SetReserved(w, s.record.AdmittedAt.Time)
	if s.settings.WaitForPodsReady != nil && !s.Ready {
		// Its time to start may be long past, and it may have been ready since.
		s.set(w, kueue.WorkloadPodsReady, metav1.ConditionFalse, kueue.WorkloadWaitForRecovery, "Not all pods were ready when the Workload was recovered")
	}
	s.reportTo(w)
	return newStatus(w)
}

// recordedSpec is what the job asked for before it was started.
func (s situation) recordedSpec() (kueue.WorkloadSpec, error) {
	s.job = s.adapter.Job(s.objects, nil)
	spec, err := s.request()
	present := spec.PodSets
	spec.PodSets, spec.Priority, spec.PriorityClassRef = nil, s.record.Priority, s.record.PriorityClassRef
	for _, original := range s.record.Originals {
		set := kueue.PodSet{Name: original.Name}
		if i := slices.IndexFunc(present, func(p kueue.PodSet) bool { return p.Name == original.Name }); i >= 0 {
			set = present[i]
		} else if len(present) == 1 && len(s.record.Originals) == 1 {
			set.Template, set.MinCount = present[0].Template, present[0].MinCount
		} else {
			set.Template.Spec.Containers = []corev1.Container{s.record.standIn(original)}
		}
		set.Count = original.Count
		original.Restore(&set.Template)
		spec.PodSets = append(spec.PodSets, set)
	}
	return spec, err
}

// standIn costs what a pod did of a set that has none left to tell. Its quota stays, for their replacements.
func (r *Record) standIn(set Original) corev1.Container {
	requests := corev1.ResourceList{}
	for _, assignment := range r.Admission.PodSetAssignments {
		for name, usage := range assignment.ResourceUsage {
			if count := ptr.Deref(assignment.Count, set.Count); assignment.Name == set.Name && name != corev1.ResourcePods && count > 0 {
				requests[name] = *resource.NewMilliQuantity(usage.MilliValue()/int64(count), usage.Format)
			}
		}
	}
	return corev1.Container{Name: "unknown", Resources: corev1.ResourceRequirements{Requests: requests}}
}
