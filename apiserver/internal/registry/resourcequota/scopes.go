package resourcequota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	quota "k8s.io/apiserver/pkg/quota/v1"
)

func validateScopes(spec corev1.ResourceQuotaSpec, path *field.Path) (errs field.ErrorList) {
	for _, problem := range scopeProblems(spec.Scopes, spec.Hard) {
		errs = append(errs, field.Invalid(path, spec.Scopes, problem))
	}
	return errs
}

func validateScopeSelector(spec corev1.ResourceQuotaSpec, path *field.Path) (errs field.ErrorList) {
	if spec.ScopeSelector == nil {
		return nil
	}
	var scopes []corev1.ResourceQuotaScope
	for _, expression := range spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, expression.ScopeName)
		errs = append(errs, validateOperator(expression, path)...)
	}
	for _, problem := range scopeProblems(scopes, spec.Hard) {
		errs = append(errs, field.Invalid(path, scopes, problem))
	}
	return errs
}

func validateOperator(expression corev1.ScopedResourceSelectorRequirement, path *field.Path) (errs field.ErrorList) {
	scope, operator := expression.ScopeName, expression.Operator
	hasValues := scope == corev1.ResourceQuotaScopePriorityClass || scope == corev1.ResourceQuotaScopeVolumeAttributesClass
	if !hasValues && operator != corev1.ScopeSelectorOpExists {
		errs = append(errs, field.Invalid(path.Child("operator"), operator, "must be 'Exists' when scope is "+string(scope)))
	}
	switch operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		if len(expression.Values) == 0 {
			errs = append(errs, field.Required(path.Child("values"), "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector"))
		}
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(expression.Values) > 0 {
			errs = append(errs, field.Invalid(path.Child("values"), expression.Values, "must be no value when `operator` is 'Exists' or 'DoesNotExist' for scope selector"))
		}
	default:
		errs = append(errs, field.Invalid(path.Child("operator"), operator, "not a valid selector operator"))
	}
	return errs
}

func scopeProblems(scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) (problems []string) {
	names := quota.ResourceNames(hard)
	slices.Sort(names)
	for _, scope := range scopes {
		tracks := trackedUnder(scope)
		if tracks == nil {
			problems = append(problems, "unsupported scope")
			continue
		}
		for _, name := range names {
			if isStandard(name) && !tracks(name) {
				problems = append(problems, "unsupported scope applied to resource "+string(name))
			}
		}
	}
	if all := sets.New(scopes...); all.HasAll(corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort) ||
		all.HasAll(corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating) {
		problems = append(problems, "conflicting scopes")
	}
	return problems
}

// trackedUnder says which standard names a quota with the scope may limit. It is nil for an unknown scope.
func trackedUnder(scope corev1.ResourceQuotaScope) func(corev1.ResourceName) bool {
	switch scope {
	case corev1.ResourceQuotaScopeBestEffort:
		return func(name corev1.ResourceName) bool { return name == corev1.ResourcePods }
	case corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return func(name corev1.ResourceName) bool { return name == corev1.ResourcePods || isCompute(name) }
	case corev1.ResourceQuotaScopeVolumeAttributesClass:
		return func(name corev1.ResourceName) bool {
			return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
		}
	}
	return nil
}
