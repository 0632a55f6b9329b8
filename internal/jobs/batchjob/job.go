package batchjob

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// The host still sets these two labels, though its API no longer names them.
const (
	legacyNameLabel = "job-name"
	legacyUIDLabel  = "controller-uid"
)

type job struct {
	*batchv1.Job
	workload *kueue.Workload
}

func (j job) isSuspended() bool { return ptr.Deref(j.Spec.Suspend, false) }

func (j job) isIndexed() bool {
	return ptr.Deref(j.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func (j job) parallelism() int32 { return ptr.Deref(j.Spec.Parallelism, 1) }

func (j job) completions() int32 { return ptr.Deref(j.Spec.Completions, j.parallelism()) }

// count is the most pods that run at once.
func (j job) count() int32 { return min(j.parallelism(), j.completions()) }

// podSetName is up to the Workload, which may be prebuilt.
func (j job) podSetName() kueue.PodSetReference {
	if j.workload == nil {
		return kueue.DefaultPodSetName
	}
	return j.workload.Spec.PodSets[0].Name
}

// minCount is nil unless the Job accepts partial admission.
func (j job) minCount() *int32 {
	least, err := strconv.ParseInt(j.Annotations[minParallelismAnnotation], 10, 32)
	if err != nil || least <= 0 {
		return nil
	}
	return new(int32(least))
}

// resize changes only a Job that accepts partial admission.
func (j job) resize(count int32) {
	if j.minCount() == nil {
		return
	}
	j.Spec.Parallelism = &count
	if equal, _ := strconv.ParseBool(j.Annotations[equalCompletionsAnnotation]); equal {
		j.Spec.Completions = &count
	}
}

func (j job) State() jobs.State {
	pods := j.Status.Active + ptr.Deref(j.Status.Terminating, 0)
	state := jobs.State{
		// Under a finalizer, which any user can add, the pods of a deleted Job run on.
		Deleted:     j.DeletionTimestamp != nil && (pods == 0 || slices.Contains(j.Finalizers, metav1.FinalizerOrphanDependents)),
		Active:      pods > 0,
		PodSelector: metav1.FormatLabelSelector(j.Spec.Selector),
	}
	for _, c := range j.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			state.Outcome = &jobs.Outcome{Succeeded: c.Type == batchv1.JobComplete, Message: c.Message}
		}
	}
	state.Started = !j.isSuspended() && state.Outcome == nil

	settled := j.settled()
	uncounted := ptr.Deref(j.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	state.Ready = settled+int32(len(uncounted.Succeeded))+ptr.Deref(j.Status.Ready, 0) >= j.count()
	// A Job that runs on a member starts from the beginning when it is sent again, whatever its status has counted.
	if j.workload != nil && settled > 0 && !jobs.IsDelegated(Adapter{}, j.Job) {
		// After a partial admission the Workload's count is not the Job's. A Job that was shrunk can have more pods
		// than it needs, and one without completions keeps them.
		if spare := j.workload.Spec.PodSets[0].Count - max(pods, j.completions()-settled); spare > 0 {
			state.Reclaimable = []kueue.ReclaimablePod{{Name: j.podSetName(), Count: spare}}
		}
	}
	return state
}

// settled counts the completions that need no more pods: those that succeeded, and indexes that failed for good.
func (j job) settled() int32 {
	if !j.isIndexed() {
		return j.Status.Succeeded
	}
	return countIndexes(j.Status.CompletedIndexes, j.completions()) + countIndexes(ptr.Deref(j.Status.FailedIndexes, ""), j.completions())
}

// countIndexes reads a list such as "1,3-5". A Job that has shrunk may still list indexes from the limit on.
func countIndexes(list string, limit int32) (count int32) {
	for interval := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if errors.Join(firstErr, lastErr) == nil {
			count += max(0, min(int32(last), limit-1)-int32(first)+1)
		}
	}
	return count
}

func (j job) PodSets() ([]kueue.PodSet, error) {
	set := kueue.PodSet{Name: j.podSetName(), Template: *j.Spec.Template.DeepCopy(), Count: j.count(), MinCount: j.minCount()}
	for _, label := range []string{legacyNameLabel, legacyUIDLabel, batchv1.ControllerUidLabel} {
		delete(set.Template.Labels, label)
	}
	return []kueue.PodSet{set}, nil
}

func (j job) Start(placements jobs.Placements) ([]jobs.Edit, error) {
	if !j.isSuspended() {
		return nil, nil
	}
	started, placement := job{Job: j.DeepCopy()}, placements[j.podSetName()]
	// A Job that ran before it was queued has a start time, which freezes its template.
	if j.Status.StartTime != nil && jobs.RecordOn(j) == nil {
		return j.Stop(nil, jobs.Cause{}), nil
	}
	started.Spec.Suspend = new(false)
	started.resize(placement.Count)
	err := placement.Apply(&started.Spec.Template.ObjectMeta, &started.Spec.Template.Spec)
	return []jobs.Edit{{Old: j.Job, New: started.Job}}, err
}

// Stop takes three writes, as the host lets a template change only once the Job is suspended, without active
// pods and without a start time.
func (j job) Stop(originals []jobs.Original, _ jobs.Cause) []jobs.Edit {
	stopped := job{Job: j.DeepCopy()}
	edit := jobs.Edit{Old: j.Job, New: stopped.Job}
	switch {
	case !j.isSuspended():
		stopped.Spec.Suspend = new(true)
	case j.Status.Active > 0:
		return nil
	case j.Status.StartTime != nil:
		stopped.Status.StartTime, edit.Status = nil, true
	case len(originals) == 0:
		return nil
	default:
		stopped.resize(originals[0].Count)
		originals[0].Restore(&stopped.Spec.Template)
		for _, label := range []string{legacyNameLabel, legacyUIDLabel, batchv1.JobNameLabel, batchv1.ControllerUidLabel} {
			if value, found := j.Spec.Template.Labels[label]; found {
				metav1.SetMetaDataLabel(&stopped.Spec.Template.ObjectMeta, label, value)
			}
		}
		if equality.Semantic.DeepEqual(&stopped.Spec, &j.Spec) {
			return nil
		}
	}
	return []jobs.Edit{edit}
}

func (job) Tidy(bool) []jobs.Edit { return nil }
