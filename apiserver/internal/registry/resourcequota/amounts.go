package resourcequota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ValidateSpec applies Kubernetes' rules, in its words.
func ValidateSpec(spec corev1.ResourceQuotaSpec, path *field.Path) field.ErrorList {
	return slices.Concat(validateAmounts(spec.Hard, path.Child("hard")), validateScopes(spec, path.Child("scopes")),
		validateScopeSelector(spec, path.Child("scopeSelector", "matchExpressions")))
}

// ValidateStatus applies Kubernetes' rules, in its words.
func ValidateStatus(status corev1.ResourceQuotaStatus, path *field.Path) field.ErrorList {
	return append(validateAmounts(status.Hard, path.Child("hard")), validateAmounts(status.Used, path.Child("used"))...)
}

func validateAmounts(amounts corev1.ResourceList, path *field.Path) (errs field.ErrorList) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		path, amount := path.Key(string(name)), amounts[name]
		for _, problem := range content.IsLabelKey(string(name)) {
			errs = append(errs, field.Invalid(path, name, problem))
		}
		if !strings.Contains(string(name), "/") && !isStandard(name) {
			errs = append(errs, field.Invalid(path, name, "must be a standard resource for quota"))
		}
		if amount.Sign() < 0 {
			errs = append(errs, field.Invalid(path, amount.String(), apivalidation.IsNegativeErrorMsg))
		}
		if _, whole := amount.AsScale(0); !whole && (countsObjects(name) || isExtended(name)) {
			errs = append(errs, field.Invalid(path, amount.String(), "must be an integer"))
		}
	}
	return errs
}

func isStandard(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceRequestsStorage, corev1.ResourceEphemeralStorage, corev1.ResourceRequestsEphemeralStorage, corev1.ResourceLimitsEphemeralStorage:
		return true
	}
	isHugePages := strings.HasPrefix(strings.TrimPrefix(string(name), corev1.DefaultResourceRequestsPrefix), corev1.ResourceHugePagesPrefix)
	return isHugePages || isCompute(name) || countsObjects(name)
}

func isCompute(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU, corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory:
		return true
	}
	return false
}

func countsObjects(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceReplicationControllers, corev1.ResourceSecrets, corev1.ResourceConfigMaps,
		corev1.ResourcePersistentVolumeClaims, corev1.ResourceServices, corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return true
	}
	return false
}

// isExtended takes in the names under count/.
func isExtended(name corev1.ResourceName) bool {
	text := string(name)
	return strings.Contains(text, "/") && !strings.Contains(text, corev1.ResourceDefaultNamespacePrefix) && !strings.HasPrefix(text, corev1.DefaultResourceRequestsPrefix)
}
