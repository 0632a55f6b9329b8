// Package clusterqueue has the rules for ClusterQueues.
package clusterqueue

import (
	"fmt"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/config"
)

const (
	maxFlavors        = 256
	maxResources      = 256
	maxQuotasPerGroup = 512
)

// Rules relies on the schema's defaults, by which preemption and flavorFungibility are never nil.
func Rules(settings *config.Settings) registry.Rules[*kueue.ClusterQueue] {
	return registry.Rules[*kueue.ClusterQueue]{
		Prepare: prepare, Validate: validate,
		Warn: func(queue *kueue.ClusterQueue) []string { return warn(&queue.Spec, settings) },
	}
}

func prepare(queue, old *kueue.ClusterQueue) {
	fieldrules.KeepFinalizer(queue, old, kueue.ResourceInUseFinalizerName)
}

func validate(queue, _ *kueue.ClusterQueue) field.ErrorList {
	spec, path := &queue.Spec, field.NewPath("spec")
	errs := fieldrules.ResourceGroups(spec.ResourceGroups, fieldrules.QuotaOwner{HasParent: spec.CohortName != ""}, path.Child("resourceGroups"))
	errs = append(errs, validateSize(spec.ResourceGroups, path.Child("resourceGroups"))...)
	errs = append(errs, fieldrules.FairSharing(spec.FairSharing, path.Child("fairSharing"))...)
	errs = append(errs, metav1validation.ValidateLabelSelector(spec.NamespaceSelector, metav1validation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector"))...)
	errs = append(errs, validateChecks(spec, path.Child("admissionChecksStrategy", "admissionChecks"))...)
	if p := spec.Preemption; p.ReclaimWithinCohort == kueue.PreemptionPolicyNever && p.BorrowWithinCohort.Policy != kueue.BorrowWithinCohortPolicyNever {
		errs = append(errs, field.Invalid(path.Child("preemption", "borrowWithinCohort", "policy"), p.BorrowWithinCohort.Policy, "must be Never while reclaimWithinCohort is Never"))
	}
	if f := spec.FlavorFungibility; f.Preference != nil && (f.WhenCanBorrow != kueue.TryNextFlavor || f.WhenCanPreempt != kueue.TryNextFlavor) {
		errs = append(errs, field.Invalid(path.Child("flavorFungibility", "preference"), *f.Preference, "needs TryNextFlavor for both whenCanBorrow and whenCanPreempt"))
	}
	return errs
}

func validateSize(groups []kueue.ResourceGroup, path *field.Path) (errs field.ErrorList) {
	var flavors, resources int
	for i, group := range groups {
		flavors, resources = flavors+len(group.Flavors), resources+len(group.CoveredResources)
		if quotas := len(group.Flavors) * len(group.CoveredResources); quotas > maxQuotasPerGroup {
			errs = append(errs, field.Invalid(path.Index(i), quotas, fmt.Sprintf("must have at most %d pairs of flavor and resource", maxQuotasPerGroup)))
		}
	}
	if flavors > maxFlavors {
		errs = append(errs, field.Invalid(path, flavors, fmt.Sprintf("must have at most %d flavors in all", maxFlavors)))
	}
	if resources > maxResources {
		errs = append(errs, field.Invalid(path, resources, fmt.Sprintf("must cover at most %d resources in all", maxResources)))
	}
	return errs
}

func validateChecks(spec *kueue.ClusterQueueSpec, path *field.Path) (errs field.ErrorList) {
	if spec.AdmissionChecksStrategy == nil {
		return nil
	}
	flavors := sets.New[kueue.ResourceFlavorReference]()
	for _, group := range spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			flavors.Insert(flavor.Name)
		}
	}
	for i, check := range spec.AdmissionChecksStrategy.AdmissionChecks {
		for j, flavor := range check.OnFlavors {
			if !flavors.Has(flavor) {
				errs = append(errs, field.NotSupported(path.Index(i).Child("onFlavors").Index(j), flavor, sets.List(flavors)))
			}
		}
	}
	return errs
}

func warn(spec *kueue.ClusterQueueSpec, settings *config.Settings) []string {
	byUsage := spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing
	return append(
		fieldrules.NeedsBlock("spec.admissionScope", "admissionFairSharing", byUsage && settings.AdmissionFairSharing == nil),
		fieldrules.NeedsBlock("spec.fairSharing", "fairSharing", spec.FairSharing != nil && settings.FairSharing == nil)...)
}
