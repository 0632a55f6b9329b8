package config

import (
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
)

// multiKueueOf keeps what Sluice acts on, of a block that has its defaults.
func multiKueueOf(given *kueueconfig.MultiKueue) *kueueconfig.MultiKueue {
	return &kueueconfig.MultiKueue{GCInterval: given.GCInterval, Origin: given.Origin, WorkerLostTimeout: given.WorkerLostTimeout, DispatcherName: given.DispatcherName}
}

func validateMultiKueue(m *kueueconfig.MultiKueue, path *field.Path) field.ErrorList {
	errs := append(validateDuration(m.GCInterval, path.Child("gcInterval")), validateDuration(m.WorkerLostTimeout, path.Child("workerLostTimeout"))...)
	for _, fault := range validation.IsValidLabelValue(*m.Origin) {
		errs = append(errs, field.Invalid(path.Child("origin"), *m.Origin, fault))
	}
	if *m.DispatcherName == "" {
		errs = append(errs, field.Required(path.Child("dispatcherName"), "must name a dispatcher, such as "+kueueconfig.MultiKueueDispatcherModeAllAtOnce))
	}
	return errs
}
