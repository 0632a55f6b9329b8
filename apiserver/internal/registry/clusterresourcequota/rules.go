// Package clusterresourcequota has the rules for ClusterResourceQuotas.
package clusterresourcequota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/resourcequota"
)

type quota = quotav1.ClusterResourceQuota

// Shape has OpenShift's columns, and the totals.
func Shape() registry.Shape {
	return registry.Shape{
		Versions:  []schema.GroupVersion{quotav1.GroupVersion},
		Names:     crd.Names{Kind: "ClusterResourceQuota", Plural: "clusterresourcequotas", Singular: "clusterresourcequota"},
		Extension: true,
		Columns: []registry.Column{
			registry.TextColumn("Labels Selector", func(q *quota) string { return metav1.FormatLabelSelector(q.Spec.Selector.LabelSelector) }),
			registry.TextColumn("Annotations Selector", func(q *quota) string { return labels.FormatLabels(q.Spec.Selector.AnnotationSelector) }),
			registry.TextColumn("Used", func(q *quota) string { return formatAmounts(q.Status.Total.Used) }),
			registry.TextColumn("Hard", func(q *quota) string { return formatAmounts(q.Status.Total.Hard) }),
			registry.AgeColumn(),
		},
	}
}

func formatAmounts(amounts corev1.ResourceList) string {
	var cells []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		cells = append(cells, fmt.Sprintf("%s=%s", name, new(amounts[name])))
	}
	return cmp.Or(strings.Join(cells, ","), "<none>")
}

// Rules are OpenShift's, under which the selector and the scopes may change.
func Rules() registry.Rules[*quota] {
	return registry.Rules[*quota]{
		Prepare: func(q, _ *quota) { resourcequota.Round(q.Spec.Quota.Hard) },
		Validate: func(q, _ *quota) field.ErrorList {
			spec := field.NewPath("spec")
			return append(validateSelector(q.Spec.Selector, spec.Child("selector")), resourcequota.ValidateSpec(q.Spec.Quota, spec.Child("quota"))...)
		},
		ValidateStatus: func(q, _ *quota) field.ErrorList { return validateStatus(q.Status, field.NewPath("status")) },
	}
}

func validateSelector(selector quotav1.ClusterResourceQuotaSelector, path *field.Path) (errs field.ErrorList) {
	const mustRestrict = "must restrict the selected projects"
	byLabels := selector.LabelSelector
	hasLabels := byLabels != nil && len(byLabels.MatchLabels)+len(byLabels.MatchExpressions) > 0
	if !hasLabels && len(selector.AnnotationSelector) == 0 {
		errs = append(errs, field.Required(path, mustRestrict))
	}
	if !hasLabels && byLabels != nil {
		errs = append(errs, field.Invalid(path.Child("labels"), byLabels, mustRestrict))
	}
	errs = append(errs, metavalidation.ValidateLabelSelector(byLabels, metavalidation.LabelSelectorValidationOptions{}, path.Child("labels"))...)
	return append(errs, apivalidation.ValidateAnnotations(selector.AnnotationSelector, path.Child("annotations"))...)
}

func validateStatus(status quotav1.ClusterResourceQuotaStatus, path *field.Path) field.ErrorList {
	errs := resourcequota.ValidateStatus(status.Total, path.Child("total"))
	for i, part := range status.Namespaces {
		path := path.Child("namespaces").Index(i)
		if part.Namespace == "" {
			errs = append(errs, field.Required(path.Child("namespace"), ""))
		}
		errs = append(errs, resourcequota.ValidateStatus(part.Status, path.Child("status"))...)
	}
	return errs
}
