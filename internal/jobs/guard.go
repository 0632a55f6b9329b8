package jobs

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

func labelPath(key string) *field.Path { return field.NewPath("metadata", "labels").Key(key) }

// validate checks Kueue's labels where they are new, and the kind's own rules.
func (r review) validate() (errs field.ErrorList) {
	for _, label := range []string{QueueLabel, PriorityClassLabel, PrebuiltLabel, MaxExecTimeLabel} {
		value, found := r.object.GetLabels()[label]
		switch {
		case !found || r.old != nil && !r.changes(label):
		case label == MaxExecTimeLabel:
			if maxExecTime(r.object) == nil {
				errs = append(errs, field.Invalid(labelPath(label), value, "must be a number of seconds above 0"))
			}
		default:
			for _, problem := range validation.IsDNS1123Subdomain(value) {
				errs = append(errs, field.Invalid(labelPath(label), value, problem))
			}
		}
	}
	return append(errs, r.adapter.Validate(r.object, r.old)...)
}

func (r review) changes(label string) bool {
	now, has := r.object.GetLabels()[label]
	before, had := r.old.GetLabels()[label]
	return now != before || has != had
}

// guardMarks keeps users from the annotations that Sluice believes. An object that comes into Sluice's care
// has just had them replaced.
func (r review) guardMarks(wasManaged bool) (errs field.ErrorList) {
	for _, key := range []string{RecordAnnotation, workload.QueuedAtAnnotation} {
		value := r.object.GetAnnotations()[key]
		if wasManaged && value != r.old.GetAnnotations()[key] || !wasManaged && key == RecordAnnotation && value != "" {
			errs = append(errs, field.Forbidden(field.NewPath("metadata", "annotations").Key(key), "only Sluice may write it"))
		}
	}
	return errs
}

// guardTurn refuses the edits that would start work out of turn, or have it use more than it was admitted for.
func (r review) guardTurn(wasManaged bool) (errs field.ErrorList) {
	queuer, queues := r.adapter.(Queuer)
	if !queues {
		return nil
	}
	kind := r.adapter.Kind().Kind
	if !wasManaged {
		if !queuer.Held(r.old) || !queuer.Held(r.object) {
			errs = append(errs, field.Forbidden(labelPath(QueueLabel), "cannot be added to a "+kind+" that is free to run"))
		}
		return errs
	}
	if queuer.Held(r.old) && !queuer.Held(r.object) {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), "only Sluice may start a queued "+kind+", once its Workload is admitted"))
	}
	for _, label := range []string{QueueLabel, PriorityClassLabel} {
		if r.object.GetLabels()[label] == "" && r.old.GetLabels()[label] != "" {
			return append(errs, field.Forbidden(labelPath(label), "cannot be removed from a queued "+kind))
		}
	}
	// One that its user has suspended again still has its quota, and is about to resume.
	if queuer.Held(r.old) && RecordOn(r.old) == nil {
		return errs
	}
	for _, label := range []string{QueueLabel, PrebuiltLabel, MaxExecTimeLabel, PriorityClassLabel} {
		if r.changes(label) && (label != PriorityClassLabel || r.old.GetLabels()[label] == "") {
			errs = append(errs, field.Forbidden(labelPath(label), "cannot be set or changed while the "+kind+" is admitted"))
		}
	}
	if grows(podSetsOf(queuer, r.object), podSetsOf(queuer, r.old)) {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), "the "+kind+" cannot get more pods or other resources while it is admitted"))
	}
	return errs
}

// podSetsOf is empty for an object that is only a part of a job.
func podSetsOf(queuer Queuer, object Object) []kueue.PodSet {
	sets, _ := queuer.Job([]Object{object}, nil).PodSets()
	return sets
}

func grows(now, before []kueue.PodSet) bool {
	return !slices.EqualFunc(now, before, func(a, b kueue.PodSet) bool {
		return a.Count <= b.Count && equality.Semantic.DeepEqual(cost(&a.Template.Spec), cost(&b.Template.Spec))
	})
}

// ignored warns of Kueue's annotations that Sluice does not act on.
func (r review) ignored() (warnings []string) {
	given := []map[string]string{r.object.GetAnnotations()}
	if queuer, queues := r.adapter.(Queuer); queues {
		sets := podSetsOf(queuer, r.object)
		for _, set := range sets {
			given = append(given, set.Template.Annotations)
		}
		warnings = workload.TopologyWarnings(sets)
	}
	for _, key := range []string{"kueue.x-k8s.io/admission-gated-by", "kueue.x-k8s.io/elastic-job", PrebuiltLabel} {
		if slices.ContainsFunc(given, func(annotations map[string]string) bool { return annotations[key] != "" }) {
			warnings = append(warnings, fmt.Sprintf("the annotation %s has no effect in Sluice", key))
		}
	}
	return warnings
}
