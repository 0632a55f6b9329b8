// Package placement has the rules for Placements.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

type placement = v1alpha1.Placement

func scheduled(p *placement) *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PlacementScheduled), &metav1.Condition{Status: metav1.ConditionUnknown})
}

// Shape shows where the work is.
func Shape() registry.Shape {
	return registry.Shape{
		Versions:   []schema.GroupVersion{v1alpha1.GroupVersion()},
		Names:      crd.Names{Kind: "Placement", Plural: "placements", Singular: "placement"},
		Namespaced: true, Extension: true,
		Columns: []registry.Column{
			registry.TextColumn("Policy", func(p *placement) string { return p.Spec.Policy }),
			registry.TextColumn("Type", func(p *placement) string { return string(p.Spec.Type) }),
			registry.TextColumn("Scheduled", func(p *placement) string { return string(scheduled(p).Status) }),
			registry.TextColumn("Reason", func(p *placement) string { return scheduled(p).Reason }),
			registry.TextColumn("Shares", formatShares),
			registry.AgeColumn(),
		},
	}
}

func formatShares(p *placement) string {
	const shown = 5
	var cells []string
	for i, share := range p.Spec.Shares {
		if i == shown {
			return fmt.Sprintf("%s + %d more", strings.Join(cells, ","), len(p.Spec.Shares)-shown)
		}
		cells = append(cells, fmt.Sprintf("%s=%d", share.Cluster, share.Replicas))
	}
	return cmp.Or(strings.Join(cells, ","), "<none>")
}

// Rules hold any scheduler to what delivery relies on: an ID stands for one share for good, and no pod is in two.
func Rules() registry.Rules[*placement] {
	return registry.Rules[*placement]{
		Prepare: func(p, old *placement) {
			if old != nil {
				p.Spec.LastShareID = max(p.Spec.LastShareID, old.Spec.LastShareID)
			}
			for _, share := range p.Spec.Shares {
				p.Spec.LastShareID = max(p.Spec.LastShareID, share.ID)
			}
		},
		Validate: func(p, old *placement) field.ErrorList {
			path := field.NewPath("spec")
			errs := slices.Concat(validate(p.Spec, path), validateShares(p.Spec, path.Child("shares")))
			if old != nil {
				errs = append(errs, validateUpdate(p.Spec, old.Spec, path)...)
			}
			return errs
		},
		Fields:         func(p *placement) fields.Set { return fields.Set{"status.scheduled": string(scheduled(p).Status)} },
		ValidateStatus: func(p, _ *placement) field.ErrorList { return validateStatus(p.Status, field.NewPath("status")) },
	}
}

func validate(spec v1alpha1.PlacementSpec, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		fieldrules.OneOf(spec.Type, path.Child("type"), v1alpha1.PlacementSingle, v1alpha1.PlacementDuplicated, v1alpha1.PlacementDivided),
		apivalidation.ValidateNonnegativeField(int64(spec.Attempt), path.Child("attempt")),
		apivalidation.ValidateNonnegativeField(int64(spec.Replicas), path.Child("replicas")),
		fieldrules.Names(spec.PreviousClusters, apivalidation.NameIsDNSSubdomain, path.Child("previousClusters")),
	)
	if spec.WorkloadUID == "" {
		errs = append(errs, field.Required(path.Child("workloadUID"), ""))
	}
	var evicted []string
	for _, eviction := range spec.Evictions {
		evicted = append(evicted, eviction.FromCluster)
	}
	return append(errs, fieldrules.Names(evicted, apivalidation.NameIsDNSSubdomain, path.Child("evictions"))...)
}

func validateShares(spec v1alpha1.PlacementSpec, path *field.Path) (errs field.ErrorList) {
	if spec.Type == v1alpha1.PlacementSingle && len(spec.Shares) > 1 {
		errs = append(errs, field.TooMany(path, len(spec.Shares), 1))
	}
	ids, clusters, isDivided := sets.New[int32](), sets.New[string](), spec.Type == v1alpha1.PlacementDivided
	for i, share := range spec.Shares {
		path := path.Index(i)
		errs = append(errs, fieldrules.Name(share.Cluster, apivalidation.NameIsDNSSubdomain, path.Child("cluster"))...)
		switch {
		case share.ID < 1:
			errs = append(errs, field.Invalid(path.Child("id"), share.ID, "must be at least 1"))
		case ids.Has(share.ID):
			errs = append(errs, field.Duplicate(path.Child("id"), share.ID))
		case !isDivided && clusters.Has(share.Cluster):
			errs = append(errs, field.Duplicate(path.Child("cluster"), share.Cluster))
		case !isDivided && share.Replicas != spec.Replicas:
			errs = append(errs, field.Invalid(path.Child("replicas"), share.Replicas, "must be spec.replicas, unless the type is Divided"))
		case share.Replicas < 0 || share.FirstReplica < 0 || int64(share.FirstReplica)+int64(share.Replicas) > int64(spec.Replicas):
			errs = append(errs, field.Invalid(path.Child("replicas"), share.Replicas, "must lie, from firstReplica on, between 0 and spec.replicas"))
		}
		ids.Insert(share.ID)
		clusters.Insert(share.Cluster)
	}
	if !isDivided || errs != nil {
		return errs
	}
	var end int32
	for _, share := range slices.SortedFunc(slices.Values(spec.Shares), func(a, b v1alpha1.Share) int { return cmp.Compare(a.FirstReplica, b.FirstReplica) }) {
		if share.Replicas > 0 && share.FirstReplica < end {
			return field.ErrorList{field.Forbidden(path, fmt.Sprintf("replica %d is in two shares; see firstReplica", share.FirstReplica))}
		}
		if share.Replicas > 0 {
			end = share.FirstReplica + share.Replicas
		}
	}
	return nil
}

func validateUpdate(spec, old v1alpha1.PlacementSpec, path *field.Path) field.ErrorList {
	errs := apivalidation.ValidateImmutableField(spec.WorkloadUID, old.WorkloadUID, path.Child("workloadUID"))
	before := map[int32]v1alpha1.Share{}
	for _, share := range old.Shares {
		before[share.ID] = share
	}
	for i, share := range spec.Shares {
		switch known, kept := before[share.ID]; {
		case kept && (share != known || spec.Type != old.Type || spec.Replicas != old.Replicas || spec.Attempt != old.Attempt):
			errs = append(errs, field.Forbidden(path.Child("shares").Index(i), "a share cannot change, nor outlast spec.type, replicas or attempt; replace it by one with a new id"))
		case !kept && share.ID <= old.LastShareID:
			errs = append(errs, field.Invalid(path.Child("shares").Index(i).Child("id"), share.ID, fmt.Sprintf("a new share's must be above lastShareID, %d", old.LastShareID)))
		}
	}
	return errs
}

func validateStatus(status v1alpha1.PlacementStatus, path *field.Path) field.ErrorList {
	errs, ids := metavalidation.ValidateConditions(status.Conditions, path.Child("conditions")), sets.New[int32]()
	for i, share := range status.Shares {
		path := path.Child("shares").Index(i)
		errs = append(errs, fieldrules.OneOf(share.State, path.Child("state"),
			v1alpha1.SharePending, v1alpha1.ShareAdmitted, v1alpha1.ShareRunning, v1alpha1.ShareSucceeded, v1alpha1.ShareFailed, v1alpha1.ShareRefused)...)
		if ids.Has(share.ID) {
			errs = append(errs, field.Duplicate(path.Child("id"), share.ID))
		}
		ids.Insert(share.ID)
	}
	return errs
}
