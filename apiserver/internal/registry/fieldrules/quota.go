// Package fieldrules has the checks, warnings and finalizer rule that several kinds share, beyond what their schemas say.
package fieldrules

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// QuotaOwner is the ClusterQueue or Cohort that has the resource groups.
type QuotaOwner struct {
	HasParent bool
	// HasChildren lets it lend more than its own nominal quota.
	HasChildren bool
}

// ResourceGroups checks that groups do not overlap, and that each flavor has a sound quota for each covered resource.
func ResourceGroups(groups []kueue.ResourceGroup, owner QuotaOwner, path *field.Path) (errs field.ErrorList) {
	resources, flavors := sets.New[corev1.ResourceName](), sets.New[kueue.ResourceFlavorReference]()
	for g, group := range groups {
		for i, name := range group.CoveredResources {
			path := path.Index(g).Child("coveredResources").Index(i)
			errs = append(errs, metav1validation.ValidateLabelName(string(name), path)...)
			if resources.Has(name) {
				errs = append(errs, field.Duplicate(path, name))
			}
			resources.Insert(name)
		}
		for i, flavor := range group.Flavors {
			path := path.Index(g).Child("flavors").Index(i)
			if flavors.Has(flavor.Name) {
				errs = append(errs, field.Duplicate(path.Child("name"), flavor.Name))
			}
			flavors.Insert(flavor.Name)
			errs = append(errs, flavorQuotas(flavor.Resources, group.CoveredResources, owner, path.Child("resources"))...)
		}
	}
	return errs
}

func flavorQuotas(quotas []kueue.ResourceQuota, covered []corev1.ResourceName, owner QuotaOwner, path *field.Path) (errs field.ErrorList) {
	if len(quotas) != len(covered) {
		return field.ErrorList{field.Invalid(path, len(quotas), "must have one entry for each of coveredResources")}
	}
	for i, quota := range quotas {
		path := path.Index(i)
		if quota.Name != covered[i] {
			errs = append(errs, field.Invalid(path.Child("name"), quota.Name, "must be "+string(covered[i])+", to follow the order of coveredResources"))
		}
		errs = append(errs, NotNegative(quota.NominalQuota, path.Child("nominalQuota"))...)
		errs = append(errs, limit(quota.BorrowingLimit, owner, path.Child("borrowingLimit"))...)
		errs = append(errs, limit(quota.LendingLimit, owner, path.Child("lendingLimit"))...)
		if !owner.HasChildren && quota.LendingLimit != nil && quota.LendingLimit.Cmp(quota.NominalQuota) > 0 {
			errs = append(errs, field.Invalid(path.Child("lendingLimit"), quota.LendingLimit.String(), "must not exceed nominalQuota"))
		}
	}
	return errs
}

func limit(amount *resource.Quantity, owner QuotaOwner, path *field.Path) field.ErrorList {
	if amount == nil {
		return nil
	}
	if !owner.HasParent {
		return field.ErrorList{field.Invalid(path, amount.String(), "needs a cohort to borrow from and lend to")}
	}
	return NotNegative(*amount, path)
}

// NotNegative checks a quantity.
func NotNegative(amount resource.Quantity, path *field.Path) field.ErrorList {
	if amount.Sign() < 0 {
		return field.ErrorList{field.Invalid(path, amount.String(), "must not be negative")}
	}
	return nil
}

// FairSharing checks a weight.
func FairSharing(sharing *kueue.FairSharing, path *field.Path) field.ErrorList {
	if sharing == nil || sharing.Weight == nil || sharing.Weight.IsZero() {
		return nil
	}
	if sharing.Weight.Cmp(*resource.NewScaledQuantity(1, resource.Nano)) <= 0 {
		return field.ErrorList{field.Invalid(path.Child("weight"), sharing.Weight.String(), "must be 0 or above 1n")}
	}
	return nil
}
