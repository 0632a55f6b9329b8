// Package resourceflavor has the rules for ResourceFlavors.
package resourceflavor

import (
	"maps"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/workload"
)

// Rules checks that a flavor could describe nodes.
func Rules() registry.Rules[*kueue.ResourceFlavor] {
	return registry.Rules[*kueue.ResourceFlavor]{
		Prepare: func(flavor, old *kueue.ResourceFlavor) {
			fieldrules.KeepFinalizer(flavor, old, kueue.ResourceInUseFinalizerName)
		},
		Validate: validate,
		Warn: func(flavor *kueue.ResourceFlavor) []string {
			if flavor.Spec.TopologyName == nil {
				return nil
			}
			return []string{workload.NoTopology + ": all that spec.topologyName does is to turn on node fit"}
		},
	}
}

func validate(flavor, old *kueue.ResourceFlavor) field.ErrorList {
	spec, path := &flavor.Spec, field.NewPath("spec")
	errs := metav1validation.ValidateLabels(spec.NodeLabels, path.Child("nodeLabels"))
	errs = append(errs, fieldrules.Taints(spec.NodeTaints, path.Child("nodeTaints"))...)
	errs = append(errs, fieldrules.Tolerations(spec.Tolerations, path.Child("tolerations"))...)
	// A value that was stored before the annotation had a meaning must not block other updates.
	if value, set := flavor.Annotations[v1alpha1.NodeFitAnnotation]; set && value != "true" && value != "false" &&
		(old == nil || !maps.Equal(old.Annotations, flavor.Annotations)) {
		errs = append(errs, field.NotSupported(field.NewPath("metadata", "annotations").Key(v1alpha1.NodeFitAnnotation), value, []string{"true", "false"}))
	}
	if spec.TopologyName != nil && len(spec.NodeLabels) == 0 {
		errs = append(errs, field.Required(path.Child("nodeLabels"), "a flavor with a topologyName needs a node label"))
	}
	if old != nil && old.Spec.TopologyName != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(spec.TopologyName, old.Spec.TopologyName, path.Child("topologyName"))...)
		errs = append(errs, apivalidation.ValidateImmutableField(spec.NodeLabels, old.Spec.NodeLabels, path.Child("nodeLabels"))...)
		errs = append(errs, apivalidation.ValidateImmutableField(spec.Tolerations, old.Spec.Tolerations, path.Child("tolerations"))...)
	}
	return errs
}
