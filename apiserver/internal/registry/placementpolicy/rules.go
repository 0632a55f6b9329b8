// Package placementpolicy has the rules for PlacementPolicies.
package placementpolicy

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

type policy = v1alpha1.PlacementPolicy

// Shape shows how a policy places, and who does it.
func Shape() registry.Shape {
	return registry.Shape{
		Versions:  []schema.GroupVersion{v1alpha1.GroupVersion()},
		Names:     crd.Names{Kind: "PlacementPolicy", Plural: "placementpolicies", Singular: "placementpolicy"},
		Extension: true,
		Columns: []registry.Column{
			registry.TextColumn("Type", func(p *policy) string { return string(p.Spec.Type()) }),
			registry.TextColumn("Priority", func(p *policy) string { return fmt.Sprint(p.Spec.Priority) }),
			registry.TextColumn("Scheduler", func(p *policy) string { return p.Spec.SchedulerName }),
			registry.AgeColumn(),
		},
	}
}

// Rules refuse a field that the others leave without effect.
func Rules() registry.Rules[*policy] {
	return registry.Rules[*policy]{
		// The other defaults are not stored: each depends on a field that a later apply may change.
		Prepare:  func(p, _ *policy) { p.Spec.SchedulerName = cmp.Or(p.Spec.SchedulerName, v1alpha1.DefaultSchedulerName) },
		Validate: func(p, _ *policy) field.ErrorList { return validate(p.Spec, field.NewPath("spec")) },
		Ignored: func(p *policy) (names []string) {
			for i, toleration := range p.Spec.ClusterTolerations {
				if toleration.TolerationSeconds != nil {
					names = append(names, fmt.Sprintf("spec.clusterTolerations[%d].tolerationSeconds", i))
				}
			}
			return names
		},
	}
}

func validate(spec v1alpha1.PlacementPolicySpec, path *field.Path) field.ErrorList {
	picks := path.Child("workloadSelector")
	errs := slices.Concat(
		fieldrules.Name(spec.SchedulerName, apivalidation.NameIsDNSSubdomain, path.Child("schedulerName")),
		fieldrules.Names(spec.WorkloadSelector.ClusterQueues, apivalidation.NameIsDNSSubdomain, picks.Child("clusterQueues")),
		fieldrules.Names(spec.WorkloadSelector.Namespaces, apivalidation.NameIsDNSLabel, picks.Child("namespaces")),
		validateLabels(spec.WorkloadSelector.LabelSelector, picks),
		fieldrules.Tolerations(spec.ClusterTolerations, path.Child("clusterTolerations")),
		validateSpread(spec, path.Child("spreadConstraints")),
	)
	if spec.ClusterAffinity != nil {
		errs = append(errs, validateAffinity(*spec.ClusterAffinity, path.Child("clusterAffinity"))...)
	}
	if spec.ReplicaScheduling != nil {
		errs = append(errs, validateScheduling(*spec.ReplicaScheduling, path.Child("replicaScheduling"))...)
	}
	return errs
}

func validateLabels(selector *metav1.LabelSelector, parent *field.Path) field.ErrorList {
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, parent.Child("labelSelector"))
}

func validateAffinity(affinity v1alpha1.ClusterAffinity, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		validateLabels(affinity.LabelSelector, path),
		fieldrules.Names(affinity.ClusterNames, apivalidation.NameIsDNSSubdomain, path.Child("clusterNames")),
		fieldrules.Names(affinity.Exclude, apivalidation.NameIsDNSSubdomain, path.Child("exclude")),
	)
	if affinity.FieldSelector == nil {
		return errs
	}
	for i, requirement := range affinity.FieldSelector.MatchExpressions {
		path := path.Child("fieldSelector", "matchExpressions").Index(i)
		errs = slices.Concat(errs,
			fieldrules.OneOf(v1alpha1.ClusterField(requirement.Key), path.Child("key"), v1alpha1.FieldProvider, v1alpha1.FieldRegion, v1alpha1.FieldZone),
			fieldrules.OneOf(requirement.Operator, path.Child("operator"), corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
		)
		if len(requirement.Values) == 0 {
			errs = append(errs, field.Required(path.Child("values"), ""))
		}
	}
	return errs
}

func validateSpread(spec v1alpha1.PlacementPolicySpec, path *field.Path) (errs field.ErrorList) {
	seen := map[bool]bool{}
	for i, constraint := range spec.SpreadConstraints {
		path := path.Index(i)
		switch {
		case constraint.SpreadByField != "" && constraint.SpreadByLabel != "":
			errs = append(errs, field.Forbidden(path.Child("spreadByLabel"), "may not be set together with spreadByField"))
		case constraint.SpreadByField != "":
			errs = append(errs, fieldrules.OneOf(constraint.SpreadByField, path.Child("spreadByField"),
				v1alpha1.FieldCluster, v1alpha1.FieldProvider, v1alpha1.FieldRegion, v1alpha1.FieldZone)...)
		case constraint.SpreadByLabel != "":
			errs = append(errs, metavalidation.ValidateLabelName(constraint.SpreadByLabel, path.Child("spreadByLabel"))...)
		}
		if seen[constraint.IsOnClusters()] {
			errs = append(errs, field.Forbidden(path, "there may be one constraint on clusters, and one on a provider, region, zone or label"))
		}
		seen[constraint.IsOnClusters()] = true
		errs = slices.Concat(errs,
			apivalidation.ValidateNonnegativeField(int64(constraint.MinGroups), path.Child("minGroups")),
			apivalidation.ValidateNonnegativeField(int64(constraint.MaxGroups), path.Child("maxGroups")),
		)
		if constraint.MaxGroups > 0 && constraint.MaxGroups < constraint.MinGroups {
			errs = append(errs, field.Invalid(path.Child("maxGroups"), constraint.MaxGroups, "must not be less than minGroups"))
		}
		tooFew := func(other v1alpha1.SpreadConstraint) bool {
			return other.IsOnClusters() && other.MaxGroups > 0 && other.MaxGroups < constraint.MinGroups
		}
		if !constraint.IsOnClusters() && slices.ContainsFunc(spec.SpreadConstraints, tooFew) {
			errs = append(errs, field.Invalid(path.Child("minGroups"), constraint.MinGroups, "must not be more than the maxGroups of clusters"))
		}
		if constraint.MinGroups > 1 && spec.ReplicaScheduling == nil {
			errs = append(errs, field.Invalid(path.Child("minGroups"), constraint.MinGroups, "without replicaScheduling, the work goes to one cluster"))
		}
	}
	return errs
}

func validateScheduling(scheduling v1alpha1.ReplicaScheduling, path *field.Path) field.ErrorList {
	kind, division := cmp.Or(scheduling.ReplicaSchedulingType, v1alpha1.PlacementDivided), cmp.Or(scheduling.ReplicaDivisionPreference, v1alpha1.DivisionWeighted)
	errs := append(
		fieldrules.OneOf(kind, path.Child("replicaSchedulingType"), v1alpha1.PlacementDuplicated, v1alpha1.PlacementDivided),
		fieldrules.OneOf(division, path.Child("replicaDivisionPreference"), v1alpha1.DivisionWeighted, v1alpha1.DivisionAggregated)...,
	)
	if kind == v1alpha1.PlacementDuplicated && scheduling.ReplicaDivisionPreference != "" {
		errs = append(errs, field.Forbidden(path.Child("replicaDivisionPreference"), "is only for Divided"))
	}
	weights, path := scheduling.WeightPreference, path.Child("weightPreference")
	switch {
	case weights == nil:
		return errs
	case kind == v1alpha1.PlacementDuplicated || division == v1alpha1.DivisionAggregated:
		errs = append(errs, field.Forbidden(path, "is only for Divided and Weighted"))
	case weights.DynamicWeight != "" && len(weights.StaticWeightList) > 0:
		errs = append(errs, field.Forbidden(path.Child("staticWeightList"), "may not be set together with dynamicWeight"))
	case weights.DynamicWeight != "":
		errs = append(errs, fieldrules.OneOf(weights.DynamicWeight, path.Child("dynamicWeight"), v1alpha1.WeightAvailableReplicas)...)
	}
	for i, weight := range weights.StaticWeightList {
		path := path.Child("staticWeightList").Index(i)
		if errs = append(errs, validateAffinity(weight.TargetCluster, path.Child("targetCluster"))...); weight.Weight < 1 {
			errs = append(errs, field.Invalid(path.Child("weight"), weight.Weight, "must be at least 1"))
		}
	}
	return errs
}
