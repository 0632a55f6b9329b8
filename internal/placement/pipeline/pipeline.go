// Package pipeline decides which member clusters run a Workload, and how much of it each: filter, score, select,
// divide. It has no client, clock or goroutine, and the same input gives the same answer in any order of clusters.
package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Pipeline is the plugins that are on, in the order in which they are asked.
type Pipeline []Plugin

// Cluster is a member as it stands.
type Cluster struct {
	Name   string
	Labels map[string]string
	Spec   v1alpha1.MemberClusterSpec
	// Unavailable, unless empty, is why it takes nothing new, whatever the plugins say. It is worded as their reasons are.
	Unavailable string
	Serves      []v1alpha1.APIEnablement
	// Free is from FreeIn. Promised has been placed there, and does not show in that yet.
	Free, Promised Amounts
	// Estimate is its estimator's answer for the work in question, or nil.
	Estimate *int32
}

// Request is the work to place.
type Request struct {
	// UID breaks ties, so that different Workloads do not all favour the same cluster.
	UID types.UID
	// Kinds are those that a cluster has to serve.
	Kinds  []schema.GroupVersionKind
	Sets   []PodSet
	Policy v1alpha1.PlacementPolicySpec
	// Held is the replicas that the work has already, by cluster. They stay where they are.
	Held Assignment
	// Replace is how many copies of Duplicated work have just been lost.
	Replace int
	// Previous had the work before it was last evicted, and Evicting have lately lost a share of it.
	Previous, Evicting []string
}

// PodSet is a number of pods that are alike.
type PodSet struct {
	Count int32
	// Requests is for one pod.
	Requests Amounts
}

// Replicas is the number of pods in all sets.
func (r *Request) Replicas() (replicas int32) {
	for _, set := range r.Sets {
		replicas = saturated(int64(replicas) + int64(set.Count))
	}
	return replicas
}

// Assignment is replicas by cluster. One that was selected and got none is listed with 0.
type Assignment map[string]int32

// Total is the replicas on all clusters.
func (a Assignment) Total() (total int64) {
	for _, replicas := range a {
		total += int64(replicas)
	}
	return total
}

// Refusal is why work has no cluster, as the reason and the message of a condition.
type Refusal struct{ Reason, Message string }

// candidate is a cluster that has passed the filters.
type candidate struct {
	*Cluster
	score int64
	// room is how many more pods it takes, and held how many it has.
	room, held int32
	// weight is its static one, or else 0.
	weight int32
}

// tally counts the clusters that were passed over, by reason.
type tally struct {
	clusters int
	reasons  map[string]int
}

func (t tally) refusal(reason string) *Refusal {
	message := fmt.Sprintf("0/%d clusters are available", t.clusters)
	var counted []string
	for _, text := range slices.SortedFunc(maps.Keys(t.reasons), func(a, b string) int { return cmp.Or(t.reasons[b]-t.reasons[a], cmp.Compare(a, b)) }) {
		counted = append(counted, fmt.Sprintf("%d %s", t.reasons[text], text))
	}
	if counted != nil {
		message += ": " + strings.Join(counted, ", ")
	}
	return &Refusal{Reason: reason, Message: message + "."}
}

// Feasible returns the clusters that pass the filters. Only their estimators are worth asking.
func (p Pipeline) Feasible(r *Request, clusters []*Cluster) (feasible []*Cluster) {
	candidates, _ := p.filter(r, clusters)
	for _, c := range candidates {
		feasible = append(feasible, c.Cluster)
	}
	return feasible
}

// Place returns all of the work's replicas, with those that it holds.
func (p Pipeline) Place(r *Request, clusters []*Cluster) (Assignment, *Refusal) {
	kind, replicas := r.Policy.Type(), r.Replicas()
	missing := int64(replicas) - r.Held.Total()
	switch {
	case kind == v1alpha1.PlacementDivided && len(r.Sets) != 1:
		return nil, &Refusal{v1alpha1.ReasonUnsupported, fmt.Sprintf("Only a Workload with one pod set can be divided, and this one has %d.", len(r.Sets))}
	case len(r.Held) == 0:
	case kind == v1alpha1.PlacementDivided && missing < 0:
		return shrink(r), nil
	case kind == v1alpha1.PlacementDivided && missing == 0, kind != v1alpha1.PlacementDivided && r.Replace == 0:
		return r.Held, nil
	}
	candidates, passedOver := p.filter(r, clusters)
	if len(candidates) == 0 {
		return nil, passedOver.refusal(v1alpha1.ReasonNoClusterFit)
	}
	candidates = p.rank(r, withWeights(r, candidates))
	if kind == v1alpha1.PlacementSingle {
		if best := slices.IndexFunc(candidates, func(c *candidate) bool { return c.room >= replicas }); best >= 0 {
			return Assignment{candidates[best].Name: replicas}, nil
		}
		passedOver.reasons["cluster(s) did not have enough room"] = len(candidates)
		return nil, passedOver.refusal(v1alpha1.ReasonUnschedulable)
	}
	var needsRoom int64
	if NeedsRoom(r.Policy) {
		needsRoom = missing
	}
	selected, refusal := selectClusters(r, candidates, holdersAmong(r, clusters), needsRoom)
	switch {
	case refusal != nil:
		return nil, refusal
	case kind == v1alpha1.PlacementDuplicated:
		return duplicate(r, selected), nil
	case len(selected) == 0:
		passedOver.reasons["cluster(s) would exceed a spread constraint"] = len(candidates)
		return nil, passedOver.refusal(v1alpha1.ReasonNoClusterFit)
	}
	return divide(r, selected, int32(missing))
}

// filter gives each cluster that it passes over one reason: that of the first plugin to refuse it.
func (p Pipeline) filter(r *Request, clusters []*Cluster) ([]*candidate, tally) {
	var filters []Filter
	for _, plugin := range p {
		if plugin.Filter != nil {
			filters = append(filters, plugin.Filter(r))
		}
	}
	candidates, passedOver := make([]*candidate, 0, len(clusters)), tally{clusters: len(clusters), reasons: map[string]int{}}
	for _, cluster := range clusters {
		reason := cluster.Unavailable
		for i := 0; reason == "" && i < len(filters); i++ {
			reason = filters[i](cluster)
		}
		if reason != "" {
			passedOver.reasons[reason]++
		} else {
			candidates = append(candidates, &candidate{Cluster: cluster})
		}
	}
	return candidates, passedOver
}

// rank puts the best first: by score, then by the room with what is held, then by name.
func (p Pipeline) rank(r *Request, candidates []*candidate) []*candidate {
	need := needOf(r)
	for _, c := range candidates {
		c.room, c.held = need.roomIn(c.Cluster), r.Held[c.Name]
		for _, plugin := range p {
			if plugin.Score != nil {
				c.score += plugin.Score(r, c.Cluster)
			}
		}
	}
	slices.SortFunc(candidates, func(a, b *candidate) int {
		if order := cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(int64(b.room)+int64(b.held), int64(a.room)+int64(a.held))); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	return candidates
}

// holdersAmong includes those that take nothing new. One that is no longer known has only its name.
func holdersAmong(r *Request, clusters []*Cluster) (holders []*Cluster) {
	for name := range r.Held {
		holder := &Cluster{Name: name}
		if i := slices.IndexFunc(clusters, func(c *Cluster) bool { return c.Name == name }); i >= 0 {
			holder = clusters[i]
		}
		holders = append(holders, holder)
	}
	return holders
}
