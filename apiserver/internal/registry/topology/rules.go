// Package topology has the rules for Topologies.
package topology

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/workload"
)

// Rules checks that the levels could describe nodes, and warns that nothing uses them.
func Rules() registry.Rules[*kueue.Topology] {
	return registry.Rules[*kueue.Topology]{
		Prepare: func(topology, old *kueue.Topology) {
			fieldrules.KeepFinalizer(topology, old, kueue.ResourceInUseFinalizerName)
		},
		Validate: validate,
		Warn: func(*kueue.Topology) []string {
			return []string{workload.NoTopology + ": this Topology is stored, and its levels have no effect"}
		},
	}
}

func validate(topology, old *kueue.Topology) (errs field.ErrorList) {
	levels, path := topology.Spec.Levels, field.NewPath("spec", "levels")
	for i, level := range levels {
		switch path := path.Index(i).Child("nodeLabel"); {
		case slices.Index(levels, level) < i:
			errs = append(errs, field.Invalid(path, level.NodeLabel, "must be unique"))
		case level.NodeLabel == corev1.LabelHostname && i < len(levels)-1:
			errs = append(errs, field.Invalid(path, level.NodeLabel, "can only be the lowest level, which is the last"))
		}
	}
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(levels, old.Spec.Levels, path)...)
	}
	return errs
}
