package described

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// portable is the adapter of a kind that has a managedBy field.
type portable struct{ adapter }

var _ jobs.Portable = portable{}

func (p portable) ManagedBy(o jobs.Object) string {
	if name := path(p.kind.ManagedBy).Text(contentOf(o)); name != p.kind.Controller {
		return name
	}
	return ""
}

// Delegate does nothing to an object whose field has no object for a parent, and the check then rejects it.
func (p portable) Delegate(o jobs.Object) {
	_ = path(p.kind.ManagedBy).Set(contentOf(o), kueue.MultiKueueControllerName)
}

func (p portable) Divisible(jobs.Object) error {
	return fmt.Errorf("a %s cannot be divided, since its pods work together", p.kind.Kind)
}

func (p portable) Copy(o jobs.Object, _ jobs.Portion) jobs.Object {
	j := p.jobOf(o).copy()
	// The manager's flavors say nothing of a member's nodes. What could be placed can be restored.
	if record := jobs.RecordOn(o); record != nil {
		_ = p.layout.restore(j, record.Originals)
	}
	p.Prepare(j.Unstructured, nil)
	path(p.kind.ManagedBy).Remove(j.Object)
	delete(j.Object, "status")
	return j.Unstructured
}

// Follow shows the status of one copy that agrees with the work as a whole, since no two can be added up.
func (p portable) Follow(o jobs.Object, progress jobs.Progress) jobs.Object {
	j := p.jobOf(o).copy()
	if j.State().Outcome != nil {
		return j.Unstructured
	}
	i := slices.IndexFunc(progress.Copies, func(c jobs.Object) bool {
		own := p.jobOf(c).State().Outcome
		return own == nil && progress.Outcome == nil || own != nil && progress.Outcome != nil && own.Succeeded == progress.Outcome.Succeeded
	})
	switch {
	case i >= 0 && contentOf(progress.Copies[i])["status"] != nil:
		j.Object["status"] = runtime.DeepCopyJSONValue(contentOf(progress.Copies[i])["status"])
	// The last word of a copy that is gone would keep the quota for good.
	case len(progress.Copies) == 0 && j.State().Active:
		delete(j.Object, "status")
	}
	return j.Unstructured
}
