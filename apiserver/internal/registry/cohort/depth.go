package cohort

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/limits"
)

// Depth is the admission plugin that keeps trees within limits.CohortDepth. Every decision walks them.
type Depth struct{ Cohorts *genericregistry.Store }

var _ admission.ValidationInterface = Depth{}

// Handles implements admission.Interface.
func (Depth) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Validate implements admission.ValidationInterface.
func (d Depth) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	cohort, _ := a.GetObject().(*kueue.Cohort)
	old, _ := a.GetOldObject().(*kueue.Cohort)
	if cohort == nil || cohort.Spec.ParentName == "" || old != nil && old.Spec.ParentName == cohort.Spec.ParentName {
		return nil
	}
	line, err := d.lineAbove(ctx, cohort)
	if err != nil {
		return err
	}
	// A watch cache is enough: a list that waits for it to be current can take 100 ms.
	all, err := d.Cohorts.List(ctx, &metainternalversion.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	if len(line)+levelsBelow(cohort.Name, all.(*kueue.CohortList).Items, line) <= limits.CohortDepth {
		return nil
	}
	return apierrors.NewInvalid(a.GetKind().GroupKind(), cohort.Name, field.ErrorList{field.Invalid(field.NewPath("spec", "parentName"),
		cohort.Spec.ParentName, fmt.Sprintf("would make the tree too deep: the limit is %d Cohorts", limits.CohortDepth))})
}

// lineAbove is a cohort and its ancestors, as far as they could be allowed. A parent counts without an object too.
func (d Depth) lineAbove(ctx context.Context, cohort *kueue.Cohort) (sets.Set[string], error) {
	line := sets.New(cohort.Name)
	for name := string(cohort.Spec.ParentName); name != "" && !line.Has(name) && len(line) <= limits.CohortDepth; {
		line.Insert(name)
		parent, err := d.Cohorts.Get(ctx, name, &metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			break
		} else if err != nil {
			return nil, err
		}
		name = string(parent.(*kueue.Cohort).Spec.ParentName)
	}
	return line, nil
}

// levelsBelow leaves out the cohorts of the line, where a cycle would close.
func levelsBelow(root string, all []kueue.Cohort, line sets.Set[string]) int {
	children := map[string][]string{}
	for i := range all {
		if parent := string(all[i].Spec.ParentName); !line.Has(all[i].Name) {
			children[parent] = append(children[parent], all[i].Name)
		}
	}
	levels := 0
	for level := children[root]; len(level) > 0; levels++ {
		var next []string
		for _, name := range level {
			next = append(next, children[name]...)
		}
		level = next
	}
	return levels
}
