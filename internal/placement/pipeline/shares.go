package pipeline

import (
	"cmp"
	"maps"
	"slices"

	"sluice.dev/sluice/apis/v1alpha1"
)

// HeldBy adds up shares by cluster.
func HeldBy(shares []v1alpha1.Share) Assignment {
	held := Assignment{}
	for _, share := range shares {
		held[share.Cluster] += share.Replicas
	}
	return held
}

// Extend returns a Placement's shares, with new ones for what an assignment has beyond them. With keepEmpty, a
// cluster that was selected for Divided work and got none of it has a share too.
func Extend(spec v1alpha1.PlacementSpec, assignment Assignment, keepEmpty bool) []v1alpha1.Share {
	shares, held, free := slices.Clone(spec.Shares), HeldBy(spec.Shares), gapsIn(spec)
	add := func(cluster string, replicas, first int32) {
		spec.LastShareID++
		shares = append(shares, v1alpha1.Share{ID: spec.LastShareID, Cluster: cluster, Replicas: replicas, FirstReplica: first})
	}
	for _, cluster := range slices.Sorted(maps.Keys(assignment)) {
		has, isHolder := held[cluster]
		more := assignment[cluster] - has
		if spec.Type != v1alpha1.PlacementDivided || more == 0 {
			if !isHolder && (spec.Type != v1alpha1.PlacementDivided || keepEmpty) {
				add(cluster, more, 0)
			}
			continue
		}
		for more > 0 {
			taken := min(more, free[0].end-free[0].first)
			add(cluster, taken, free[0].first)
			if more, free[0].first = more-taken, free[0].first+taken; free[0].first == free[0].end {
				free = free[1:]
			}
		}
	}
	return shares
}

// gap is a run of replicas that no share has.
type gap struct{ first, end int32 }

func gapsIn(spec v1alpha1.PlacementSpec) (gaps []gap) {
	var next int32
	for _, share := range slices.SortedFunc(slices.Values(spec.Shares), func(a, b v1alpha1.Share) int { return cmp.Compare(a.FirstReplica, b.FirstReplica) }) {
		if share.Replicas == 0 {
			continue
		}
		if share.FirstReplica > next {
			gaps = append(gaps, gap{next, share.FirstReplica})
		}
		next = share.FirstReplica + share.Replicas
	}
	if next < spec.Replicas {
		gaps = append(gaps, gap{next, spec.Replicas})
	}
	return gaps
}
