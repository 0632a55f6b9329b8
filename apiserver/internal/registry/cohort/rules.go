// Package cohort has the rules for Cohorts.
package cohort

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/config"
)

// Rules accepts a cycle of parents, as Kueue does: it can be a step in rearranging a tree.
func Rules(settings *config.Settings) registry.Rules[*kueue.Cohort] {
	return registry.Rules[*kueue.Cohort]{
		Validate: func(cohort, _ *kueue.Cohort) field.ErrorList {
			owner, path := fieldrules.QuotaOwner{HasParent: cohort.Spec.ParentName != "", HasChildren: true}, field.NewPath("spec")
			return append(fieldrules.ResourceGroups(cohort.Spec.ResourceGroups, owner, path.Child("resourceGroups")),
				fieldrules.FairSharing(cohort.Spec.FairSharing, path.Child("fairSharing"))...)
		},
		Warn: func(cohort *kueue.Cohort) []string {
			return fieldrules.NeedsBlock("spec.fairSharing", "fairSharing", cohort.Spec.FairSharing != nil && settings.FairSharing == nil)
		},
	}
}
