// Package resourcequota has the rules for a standalone server's ResourceQuotas, and for the spec and status that
// a ClusterResourceQuota shares with them.
package resourcequota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
)

// Shape is as in Kubernetes.
func Shape() registry.Shape {
	usage := func(column string, ofLimits bool) registry.Column {
		return registry.TextColumn(column, func(quota *corev1.ResourceQuota) string {
			var cells []string
			for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
				if strings.HasPrefix(string(name), "limits.") == ofLimits {
					cells = append(cells, fmt.Sprintf("%s: %s/%s", name, new(quota.Status.Used[name]), new(quota.Status.Hard[name])))
				}
			}
			return strings.Join(cells, ", ")
		})
	}
	return registry.Shape{
		Versions:   []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:      crd.Names{Kind: "ResourceQuota", Plural: "resourcequotas", Singular: "resourcequota", ShortNames: []string{"quota"}},
		Namespaced: true,
		Columns:    []registry.Column{usage("Request", false), usage("Limit", true), registry.AgeColumn()},
	}
}

// Rules are Kubernetes'.
func Rules() registry.Rules[*corev1.ResourceQuota] {
	return registry.Rules[*corev1.ResourceQuota]{
		Prepare: func(quota, _ *corev1.ResourceQuota) { Round(quota.Spec.Hard) },
		Validate: func(quota, old *corev1.ResourceQuota) field.ErrorList {
			errs := ValidateSpec(quota.Spec, field.NewPath("spec"))
			if old != nil && !sets.New(quota.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
				errs = append(errs, field.Invalid(field.NewPath("spec", "scopes"), quota.Spec.Scopes, apivalidation.FieldImmutableErrorMsg))
			}
			return errs
		},
		ValidateStatus: func(quota, _ *corev1.ResourceQuota) field.ErrorList {
			return ValidateStatus(quota.Status, field.NewPath("status"))
		},
	}
}

// Round takes each limit up to a whole thousandth, as Kubernetes does.
func Round(hard corev1.ResourceList) {
	for name, limit := range hard {
		limit.RoundUp(resource.Milli)
		hard[name] = limit
	}
}
