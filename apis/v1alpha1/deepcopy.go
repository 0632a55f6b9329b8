package v1alpha1

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopyObject implements runtime.Object.
func (e *Explanation) DeepCopyObject() runtime.Object {
	return &Explanation{TypeMeta: e.TypeMeta, ObjectMeta: *e.DeepCopy(), Status: e.Status.deepCopy()}
}

// DeepCopyObject implements runtime.Object.
func (t *Trial) DeepCopyObject() runtime.Object {
	return &Trial{
		TypeMeta: t.TypeMeta, ObjectMeta: *t.DeepCopy(),
		Spec: TrialSpec{Objects: copyEach(t.Spec.Objects, func(o runtime.RawExtension) runtime.RawExtension { return *o.DeepCopy() })},
		Status: TrialStatus{
			Submissions: copyEach(t.Status.Submissions, Submission.deepCopy), Admitted: t.Status.Admitted.deepCopy(), Evicted: t.Status.Evicted.deepCopy(),
		},
	}
}

func (s Submission) deepCopy() Submission {
	s.Outlook = s.Outlook.deepCopy()
	return s
}

func (o Outlook) deepCopy() Outlook {
	o.Assignments, o.Verdicts = copyEach(o.Assignments, Assignment.deepCopy), copyEach(o.Verdicts, Verdict.deepCopy)
	o.Holders, o.Victims = o.Holders.deepCopy(), o.Victims.deepCopy()
	o.Estimate.Start, o.Estimate.Undeclared = o.Estimate.Start.DeepCopy(), o.Estimate.Undeclared.deepCopy()
	o.Remedies, o.Notes = copyEach(o.Remedies, Remedy.deepCopy), slices.Clone(o.Notes)
	return o
}

func (a Assignment) deepCopy() Assignment {
	a.Flavors, a.Usage = maps.Clone(a.Flavors), a.Usage.DeepCopy()
	return a
}

func (v Verdict) deepCopy() Verdict {
	v.Resources = copyEach(v.Resources, ResourceFit.deepCopy)
	return v
}

func (r ResourceFit) deepCopy() ResourceFit {
	return ResourceFit{r.Name, r.Requested.DeepCopy(), r.Available.DeepCopy(), r.Used.DeepCopy(), r.Quota.DeepCopy(), r.Capacity.DeepCopy()}
}

func (w Workloads) deepCopy() Workloads {
	w.Items = copyEach(w.Items, Workload.deepCopy)
	return w
}

func (w Workload) deepCopy() Workload {
	w.Flavors, w.Usage, w.EndsBy = slices.Clone(w.Flavors), w.Usage.DeepCopy(), w.EndsBy.DeepCopy()
	return w
}

func (r Remedy) deepCopy() Remedy {
	r.Changes, r.Ends, r.Victims = slices.Clone(r.Changes), r.Ends.deepCopy(), r.Victims.deepCopy()
	return r
}

func copyEach[T any](items []T, deepCopy func(T) T) []T {
	copies := slices.Clone(items)
	for i := range copies {
		copies[i] = deepCopy(items[i])
	}
	return copies
}
