package described

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// keepPlacement puts an admission back into the templates that have lost it. Applying an unchanged file does that to those in a list.
func keepPlacement(now, before job, originals []jobs.Original) {
	earlier := templates{}.sites(before)
	for _, s := range (templates{}).sites(now) {
		i := slices.IndexFunc(earlier, func(e site) bool { return e.name == s.name })
		o := slices.IndexFunc(originals, func(o jobs.Original) bool { return o.Name == s.name })
		given, err := inTemplate(s.template).read()
		if i < 0 || o < 0 || err != nil {
			continue
		}
		var original corev1.PodTemplateSpec
		originals[o].Restore(&original)
		if placed, err := inTemplate(earlier[i].template).read(); err == nil && equality.Semantic.DeepEqual(given, original) {
			_ = inTemplate(s.template).write(&placed) // What could be read can be written.
		}
	}
}

// validateAdmitted refuses the edits that cost the same, and yet would have pods run outside the admission.
func validateAdmitted(now, before job) (errs field.ErrorList) {
	if guard := now.adapter.layout.guard; guard != nil {
		errs = guard(now, before)
	}
	sets, _ := now.PodSets()
	earlier, _ := before.PodSets()
	samePlace := func(a, b kueue.PodSet) bool {
		return equality.Semantic.DeepEqual(a.Template.Spec.NodeSelector, b.Template.Spec.NodeSelector)
	}
	if len(sets) == len(earlier) && !slices.EqualFunc(sets, earlier, samePlace) {
		errs = append(errs, forbid("spec", "the node selectors of an admitted job are those of its flavors, and cannot change")...)
	}
	return errs
}

func forbid(at path, why string) field.ErrorList {
	return field.ErrorList{field.Forbidden(field.NewPath(string(at)), why)}
}

func differs(at path, a, b job) bool {
	return !equality.Semantic.DeepEqual(at.In(a.Object), at.In(b.Object))
}
