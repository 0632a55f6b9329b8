package config

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
)

const negative = "must not be negative"

// validate checks the values of what Sluice acts on.
func (s *Settings) validate() field.ErrorList {
	return slices.Concat(
		validateNamespace(s.Namespace, field.NewPath("namespace")),
		validatePodsReady(s.WaitForPodsReady, field.NewPath("waitForPodsReady")),
		validateFairSharing(s.FairSharing, field.NewPath("fairSharing")),
		validateAdmissionFairSharing(s.AdmissionFairSharing, field.NewPath("admissionFairSharing")),
		validateResources(s.Resources, field.NewPath("resources")),
		validateMultiKueue(s.MultiKueue, field.NewPath("multiKueue")),
		validateRetention(s.ObjectRetentionPolicies, field.NewPath("objectRetentionPolicies")),
		metavalidation.ValidateLabelSelector(s.Metrics.LocalQueueMetrics.LocalQueueSelector,
			metavalidation.LabelSelectorValidationOptions{}, field.NewPath("metrics", "localQueueMetrics", "localQueueSelector")),
		metavalidation.ValidateLabelSelector(s.ManagedJobsNamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, field.NewPath("managedJobsNamespaceSelector")),
		s.validateIntegrations(),
		validateAutoscaler(s.ClusterAutoscaler, field.NewPath("clusterAutoscaler")),
		validateAddress(s.PprofBindAddress, "pprofBindAddress"),
	)
}

func validateNamespace(name *string, path *field.Path) (errs field.ErrorList) {
	if name == nil {
		return nil
	}
	for _, fault := range apivalidation.ValidateNamespaceName(*name, false) {
		errs = append(errs, field.Invalid(path, *name, fault))
	}
	return errs
}

func validatePodsReady(w *kueueconfig.WaitForPodsReady, path *field.Path) (errs field.ErrorList) {
	if w == nil {
		return nil
	}
	errs = validateDuration(&w.Timeout, path.Child("timeout"))
	// Its default is the timeout, whose error is enough.
	if *w.RecoveryTimeout != w.Timeout {
		errs = append(errs, validateDuration(w.RecoveryTimeout, path.Child("recoveryTimeout"))...)
	}
	strategy, path := w.RequeuingStrategy, path.Child("requeuingStrategy")
	return slices.Concat(errs,
		validateChoice(*strategy.Timestamp, path.Child("timestamp"), kueueconfig.EvictionTimestamp, kueueconfig.CreationTimestamp),
		validateCount(strategy.BackoffLimitCount, path.Child("backoffLimitCount")),
		validateCount(strategy.BackoffBaseSeconds, path.Child("backoffBaseSeconds")),
		validateCount(strategy.BackoffMaxSeconds, path.Child("backoffMaxSeconds")),
	)
}

func validateFairSharing(f *kueueconfig.FairSharing, path *field.Path) field.ErrorList {
	if f == nil {
		return nil
	}
	given, both := f.PreemptionStrategies, bothStrategies()
	if slices.Equal(given, both) || len(given) == 1 && slices.Contains(both, given[0]) {
		return nil
	}
	return field.ErrorList{field.Invalid(path.Child("preemptionStrategies"), given, fmt.Sprintf("must be [%s, %s], or a list of one of them", both[0], both[1]))}
}

func validateAdmissionFairSharing(a *kueueconfig.AdmissionFairSharing, path *field.Path) field.ErrorList {
	if a == nil {
		return nil
	}
	errs := append(validateDuration(&a.UsageHalfLifeTime, path.Child("usageHalfLifeTime")),
		validateDuration(&a.UsageSamplingInterval, path.Child("usageSamplingInterval"))...)
	for _, name := range slices.Sorted(maps.Keys(a.ResourceWeights)) {
		if weight := a.ResourceWeights[name]; weight < 0 {
			errs = append(errs, field.Invalid(path.Child("resourceWeights").Key(string(name)), weight, negative))
		}
	}
	return errs
}

func validateResources(r *kueueconfig.Resources, path *field.Path) (errs field.ErrorList) {
	if r == nil {
		return nil
	}
	inputs := sets.New[corev1.ResourceName]()
	for i, t := range r.Transformations {
		path := path.Child("transformations").Index(i)
		if t.Input == "" {
			errs = append(errs, field.Required(path.Child("input"), "must name a resource"))
		} else if inputs.Has(t.Input) {
			errs = append(errs, field.Duplicate(path.Child("input"), t.Input))
		}
		inputs.Insert(t.Input)
		errs = append(errs, validateChoice(*t.Strategy, path.Child("strategy"), kueueconfig.Retain, kueueconfig.Replace)...)
		// A negative request would make quota.
		for _, name := range slices.Sorted(maps.Keys(t.Outputs)) {
			if output := t.Outputs[name]; output.Sign() < 0 {
				errs = append(errs, field.Invalid(path.Child("outputs").Key(string(name)), output.String(), negative))
			}
		}
	}
	return errs
}

func validateRetention(p *kueueconfig.ObjectRetentionPolicies, path *field.Path) field.ErrorList {
	if p == nil || p.Workloads == nil {
		return nil
	}
	return append(validateDuration(p.Workloads.AfterFinished, path.Child("workloads", "afterFinished")),
		validateDuration(p.Workloads.AfterDeactivatedByKueue, path.Child("workloads", "afterDeactivatedByKueue"))...)
}

func validateAddress(address, setting string) field.ErrorList {
	if address == "" {
		return nil
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return field.ErrorList{field.Invalid(field.NewPath(setting), address, "must be HOST:PORT, such as "+defaultProfilingAddress)}
	}
	return nil
}

func validateDuration(d *metav1.Duration, path *field.Path) field.ErrorList {
	if d != nil && d.Duration < 0 {
		return field.ErrorList{field.Invalid(path, d.Duration.String(), negative)}
	}
	return nil
}

func validateCount(n *int32, path *field.Path) field.ErrorList {
	if n != nil && *n < 0 {
		return field.ErrorList{field.Invalid(path, *n, negative)}
	}
	return nil
}

func validateChoice[T ~string](value T, path *field.Path, choices ...T) field.ErrorList {
	if !slices.Contains(choices, value) {
		return field.ErrorList{field.NotSupported(path, string(value), choices)}
	}
	return nil
}
