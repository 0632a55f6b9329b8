package batchjob

import (
	"cmp"
	"errors"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

var _ jobs.Portable = Adapter{}

// ManagedBy implements jobs.Portable.
func (Adapter) ManagedBy(object jobs.Object) string {
	if name := ptr.Deref(object.(*batchv1.Job).Spec.ManagedBy, ""); name != batchv1.JobControllerName {
		return name
	}
	return ""
}

// Delegate implements jobs.Portable.
func (Adapter) Delegate(object jobs.Object) {
	object.(*batchv1.Job).Spec.ManagedBy = new(kueue.MultiKueueControllerName)
}

// Divisible implements jobs.Portable.
func (Adapter) Divisible(object jobs.Object) error {
	if (job{Job: object.(*batchv1.Job)}).isIndexed() {
		return errors.New("an Indexed Job cannot be divided, since each cluster would count its indexes from 0")
	}
	return nil
}

// Copy implements jobs.Portable.
func (Adapter) Copy(object jobs.Object, portion jobs.Portion) jobs.Object {
	j, set := job{Job: object.(*batchv1.Job).DeepCopy()}, portion.PodSets[0]
	// The manager's flavors say nothing of a member's nodes.
	if record := jobs.RecordOn(object); record != nil && len(record.Originals) > 0 {
		record.Originals[0].Restore(&j.Spec.Template)
	}
	// With a time to live, the copy could be gone before its end has been seen.
	j.Spec.ManagedBy, j.Spec.TTLSecondsAfterFinished, j.Spec.Suspend, j.Status = nil, nil, new(true), batchv1.JobStatus{}
	if !ptr.Deref(j.Spec.ManualSelector, false) {
		j.Spec.Selector = nil
		for _, label := range []string{legacyNameLabel, legacyUIDLabel, batchv1.JobNameLabel, batchv1.ControllerUidLabel} {
			delete(j.Spec.Template.Labels, label)
		}
	}
	if set.MinCount == nil {
		delete(j.Annotations, minParallelismAnnotation)
	}
	if !portion.Divided {
		return j.Job
	}
	j.Spec.Parallelism = &set.Count
	if j.Spec.Completions != nil {
		// However the pods are divided, and divided again, the completions of all shares sum to the Job's.
		upTo := func(pods int32) int32 {
			return int32(int64(*j.Spec.Completions) * int64(pods) / int64(max(1, portion.Total)))
		}
		j.Spec.Completions = new(upTo(portion.First+set.Count) - upTo(portion.First))
	}
	return j.Job
}

// Follow implements jobs.Portable. It keeps to what the host demands of a Job's status, whatever the copies do:
// counts never fall, a start time never changes, and an end is final. So a copy's end is shown only as the Outcome.
func (Adapter) Follow(object jobs.Object, progress jobs.Progress) jobs.Object {
	j, now := job{Job: object.(*batchv1.Job).DeepCopy()}, metav1.NewTime(progress.Now).Rfc3339Copy()
	if j.State().Outcome != nil {
		return j.Job
	}
	var copies []batchv1.JobStatus
	for _, c := range progress.Copies {
		copies = append(copies, c.(*batchv1.Job).Status)
	}
	j.addUp(copies, progress.Duplicated)
	if j.isSuspended() {
		j.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended", now)
	} else if j.condition(batchv1.JobSuspended) != nil {
		j.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed", now)
	}
	if progress.Outcome != nil {
		j.end(*progress.Outcome, copies, now)
	}
	return j.Job
}

func (j job) addUp(copies []batchv1.JobStatus, duplicated bool) {
	status := &j.Status
	var active, ready, terminating, succeeded, failed int32
	for _, c := range copies {
		active, ready, terminating = active+c.Active, ready+ptr.Deref(c.Ready, 0), terminating+ptr.Deref(c.Terminating, 0)
		succeeded, failed = succeeded+c.Succeeded, failed+c.Failed
		// A start time would freeze the template of a suspended Job.
		if !j.isSuspended() {
			status.StartTime = cmp.Or(status.StartTime, c.StartTime)
		}
	}
	if len(copies) == 1 || len(copies) > 1 && duplicated {
		last := slices.MinFunc(copies, func(a, b batchv1.JobStatus) int { return cmp.Compare(a.Succeeded, b.Succeeded) })
		succeeded, status.CompletedIndexes, status.FailedIndexes = last.Succeeded, last.CompletedIndexes, last.FailedIndexes
	}
	status.Active, status.Ready, status.Terminating = active, new(min(ready, active)), &terminating
	status.Succeeded, status.Failed = max(status.Succeeded, succeeded), max(status.Failed, failed)
}

func (j job) end(outcome jobs.Outcome, copies []batchv1.JobStatus, now metav1.Time) {
	interim, final, reason := batchv1.JobFailureTarget, batchv1.JobFailed, "FailedOnMember"
	status := &j.Status
	status.Active, status.Ready, status.Terminating, status.StartTime = 0, new(int32(0)), new(int32(0)), cmp.Or(status.StartTime, &now)
	if outcome.Succeeded {
		interim, final, reason = batchv1.JobSuccessCriteriaMet, batchv1.JobComplete, batchv1.JobReasonCompletionsReached
		// The start is by a member's clock.
		if status.CompletionTime = &now; now.Before(status.StartTime) {
			status.CompletionTime = status.StartTime
		}
	}
	for _, c := range copies {
		if said := (job{Job: &batchv1.Job{Status: c}}).condition(final); said != nil {
			reason = cmp.Or(said.Reason, reason)
		}
	}
	j.setCondition(interim, corev1.ConditionTrue, reason, outcome.Message, now)
	j.setCondition(final, corev1.ConditionTrue, reason, outcome.Message, now)
}

func (j job) condition(name batchv1.JobConditionType) *batchv1.JobCondition {
	if i := slices.IndexFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == name }); i >= 0 {
		return &j.Status.Conditions[i]
	}
	return nil
}

func (j job) setCondition(name batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string, now metav1.Time) {
	wanted := batchv1.JobCondition{Type: name, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now}
	if present := j.condition(name); present == nil {
		j.Status.Conditions = append(j.Status.Conditions, wanted)
	} else if present.Status != status {
		*present = wanted
	}
}
