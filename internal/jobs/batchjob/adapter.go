// Package batchjob is the adapter for batch/v1 Jobs, and so for those that a CronJob makes.
package batchjob

import (
	"fmt"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/jobs"
)

// Kueue's annotations for partial admission.
const (
	minParallelismAnnotation   = "kueue.x-k8s.io/job-min-parallelism"
	equalCompletionsAnnotation = "kueue.x-k8s.io/job-completions-equal-parallelism"
)

// Adapter implements jobs.Queuer.
type Adapter struct{ jobs.Alone }

var _ jobs.Queuer = Adapter{}

// Kind implements jobs.Adapter.
func (Adapter) Kind() jobs.Kind {
	return jobs.Kind{GroupVersionKind: batchv1.SchemeGroupVersion.WithKind("Job"), Framework: "batch/job", Resource: "jobs", Subresources: []string{"status"}}
}

// New implements jobs.Adapter.
func (Adapter) New() jobs.Object { return new(batchv1.Job) }

// Prepare implements jobs.Adapter.
func (Adapter) Prepare(object, old jobs.Object) {
	if old == nil {
		object.(*batchv1.Job).Spec.Suspend = new(true)
	}
}

// Validate implements jobs.Adapter.
func (Adapter) Validate(object, old jobs.Object) (errs field.ErrorList) {
	j, path := job{Job: object.(*batchv1.Job)}, field.NewPath("metadata", "annotations")
	if text, found := j.Annotations[minParallelismAnnotation]; found && (old == nil || old.GetAnnotations()[minParallelismAnnotation] != text) {
		if least := j.minCount(); least == nil || *least >= j.count() {
			errs = append(errs, field.Invalid(path.Key(minParallelismAnnotation), text, fmt.Sprintf("must be a number above 0 and below the Job's %d pods", j.count())))
		}
	}
	if text, found := j.Annotations[equalCompletionsAnnotation]; found {
		switch equal, err := strconv.ParseBool(text); {
		case err != nil:
			errs = append(errs, field.NotSupported(path.Key(equalCompletionsAnnotation), text, []string{"true", "false"}))
		case equal && !j.isIndexed():
			errs = append(errs, field.Invalid(path.Key(equalCompletionsAnnotation), text, "needs completionMode: Indexed"))
		case equal && ptr.Deref(j.Spec.Completions, 1) != j.parallelism():
			errs = append(errs, field.Invalid(field.NewPath("spec", "completions"), j.Spec.Completions, "must equal parallelism while "+equalCompletionsAnnotation+" is true"))
		}
	}
	if old == nil || jobs.RecordOn(old) == nil {
		return errs
	}
	// These say how to undo the start.
	for _, name := range []string{minParallelismAnnotation, equalCompletionsAnnotation} {
		if j.Annotations[name] != old.GetAnnotations()[name] {
			errs = append(errs, field.Forbidden(path.Key(name), "cannot change while the Job is admitted"))
		}
	}
	if j.minCount() != nil && !ptr.Equal(j.Spec.Parallelism, old.(*batchv1.Job).Spec.Parallelism) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "parallelism"), "cannot change while a Job with "+minParallelismAnnotation+" is admitted"))
	}
	return errs
}

// Held implements jobs.Queuer.
func (Adapter) Held(object jobs.Object) bool { return job{Job: object.(*batchv1.Job)}.isSuspended() }

// ListWatch implements jobs.Queuer.
func (Adapter) ListWatch(h *host.Host, namespace string) *cache.ListWatch {
	return inform.ListWatch(h.Client.BatchV1().Jobs(namespace))
}

// Job implements jobs.Queuer.
func (Adapter) Job(objects []jobs.Object, w *kueue.Workload) jobs.Job {
	return job{Job: objects[0].(*batchv1.Job), workload: w}
}
