// Package placement reads PlacementPolicies and Placements, for the parts that decide, deliver and explain.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// PolicyFor returns the policy that picks a Workload with quota, or nil. It may name any scheduler.
func PolicyFor(cache *client.Cache, w *kueue.Workload) *v1alpha1.PlacementPolicy {
	policies := slices.DeleteFunc(client.List[*v1alpha1.PlacementPolicy](cache, ""), func(p *v1alpha1.PlacementPolicy) bool {
		return !picks(p.Spec.WorkloadSelector, w)
	})
	if len(policies) == 0 {
		return nil
	}
	return slices.MinFunc(policies, func(a, b *v1alpha1.PlacementPolicy) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
}

func picks(selector v1alpha1.WorkloadSelector, w *kueue.Workload) bool {
	allows := func(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	if w.Status.Admission == nil || !allows(selector.ClusterQueues, string(w.Status.Admission.ClusterQueue)) || !allows(selector.Namespaces, w.Namespace) {
		return false
	}
	byLabels, err := metav1.LabelSelectorAsSelector(selector.LabelSelector)
	return selector.LabelSelector == nil || err == nil && byLabels.Matches(labels.Set(w.Labels))
}

// Of returns the Placement for a Workload's present reservation, or nil.
func Of(cache *client.Cache, w *kueue.Workload) *v1alpha1.Placement {
	if p := client.Get[*v1alpha1.Placement](cache, w.Namespace, w.Name); p != nil && p.Spec.WorkloadUID == w.UID && p.Spec.Attempt == workload.Evictions(w) {
		return p
	}
	return nil
}

// Complete reports whether all of the work has a cluster.
func Complete(p *v1alpha1.Placement) bool {
	if len(p.Spec.Shares) == 0 {
		// Only work without pods can do without a share.
		return p.Spec.Replicas == 0 && meta.IsStatusConditionTrue(p.Status.Conditions, v1alpha1.PlacementScheduled)
	}
	missing := p.Spec.Replicas
	for _, share := range p.Spec.Shares {
		missing -= share.Replicas
	}
	return p.Spec.Type != v1alpha1.PlacementDivided || missing == 0
}

// StatusOf returns what has been reported of a share. It is Pending until something is.
func StatusOf(p *v1alpha1.Placement, share v1alpha1.Share) v1alpha1.ShareStatus {
	for _, status := range p.Status.Shares {
		if status.ID == share.ID {
			return status
		}
	}
	return v1alpha1.ShareStatus{ID: share.ID, Cluster: share.Cluster, State: v1alpha1.SharePending}
}

// Describe says where the work is, as in "Divided among east (3), west (6)".
func Describe(spec v1alpha1.PlacementSpec) string {
	const shown = 20
	if len(spec.Shares) == 0 {
		return "There are no pods to place"
	}
	var places []string
	for _, share := range spec.Shares[:min(shown, len(spec.Shares))] {
		if places = append(places, share.Cluster); spec.Type == v1alpha1.PlacementDivided {
			places[len(places)-1] += fmt.Sprintf(" (%d)", share.Replicas)
		}
	}
	if more := len(spec.Shares) - shown; more > 0 {
		places = append(places, fmt.Sprintf("and %d more", more))
	}
	how := map[v1alpha1.PlacementType]string{v1alpha1.PlacementSingle: "Placed on ", v1alpha1.PlacementDuplicated: "Duplicated on ", v1alpha1.PlacementDivided: "Divided among "}
	return how[spec.Type] + strings.Join(places, ", ")
}
