// Package admissioncheck has the rules for AdmissionChecks.
package admissioncheck

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// Rules keeps a check with its controller.
func Rules() registry.Rules[*kueue.AdmissionCheck] {
	return registry.Rules[*kueue.AdmissionCheck]{
		Prepare: func(check, old *kueue.AdmissionCheck) {
			fieldrules.KeepFinalizer(check, old, kueue.ResourceInUseFinalizerName)
		},
		Validate: func(check, old *kueue.AdmissionCheck) field.ErrorList {
			if old == nil {
				return nil
			}
			return apivalidation.ValidateImmutableField(check.Spec.ControllerName, old.Spec.ControllerName, field.NewPath("spec", "controllerName"))
		},
	}
}
