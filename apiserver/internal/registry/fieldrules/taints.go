package fieldrules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func effect(value corev1.TaintEffect, path *field.Path) field.ErrorList {
	return OneOf(value, path, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

// Taints checks that a node could carry them.
func Taints(taints []corev1.Taint, path *field.Path) (errs field.ErrorList) {
	for i, taint := range taints {
		path := path.Index(i)
		errs = append(errs, metav1validation.ValidateLabelName(taint.Key, path.Child("key"))...)
		errs = append(errs, Name(taint.Value, IsLabelValue, path.Child("value"))...)
		errs = append(errs, effect(taint.Effect, path.Child("effect"))...)
		if slices.ContainsFunc(taints[:i], func(earlier corev1.Taint) bool { return earlier.MatchTaint(&taint) }) {
			errs = append(errs, field.Duplicate(path, taint.Key+":"+string(taint.Effect)))
		}
	}
	return errs
}

// Tolerations checks that a pod could carry them.
func Tolerations(tolerations []corev1.Toleration, path *field.Path) (errs field.ErrorList) {
	for i, toleration := range tolerations {
		path, exists := path.Index(i), toleration.Operator == corev1.TolerationOpExists
		if toleration.Key != "" {
			errs = append(errs, metav1validation.ValidateLabelName(toleration.Key, path.Child("key"))...)
		} else if !exists {
			errs = append(errs, field.Invalid(path.Child("operator"), toleration.Operator, "must be Exists if there is no key"))
		}
		if toleration.Operator != "" {
			errs = append(errs, OneOf(toleration.Operator, path.Child("operator"), corev1.TolerationOpEqual, corev1.TolerationOpExists)...)
		}
		if exists && toleration.Value != "" {
			errs = append(errs, field.Invalid(path.Child("value"), toleration.Value, "must be empty if the operator is Exists"))
		}
		if toleration.Effect != "" {
			errs = append(errs, effect(toleration.Effect, path.Child("effect"))...)
		}
		if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
			errs = append(errs, field.Invalid(path.Child("effect"), toleration.Effect, "must be NoExecute if tolerationSeconds is set"))
		}
	}
	return errs
}
