package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sluice.dev/sluice/apis/v1alpha1"
)

// withWeights drops the candidates that a list of static weights leaves out, unless that is all of them.
func withWeights(r *Request, candidates []*candidate) []*candidate {
	scheduling := r.Policy.ReplicaScheduling
	if scheduling == nil || scheduling.WeightPreference == nil {
		return candidates
	}
	for _, rule := range scheduling.WeightPreference.StaticWeightList {
		matches := matcherOf(rule.TargetCluster)
		for _, c := range candidates {
			if rule.Weight > c.weight && matches(c.Cluster) {
				c.weight = rule.Weight
			}
		}
	}
	if !slices.ContainsFunc(candidates, func(c *candidate) bool { return c.weight > 0 }) {
		return candidates
	}
	return slices.DeleteFunc(candidates, func(c *candidate) bool { return c.weight == 0 })
}

// duplicate gives a copy to each selected cluster. Once there are copies, it only replaces the lost ones.
func duplicate(r *Request, selected []*candidate) Assignment {
	assignment, limit, replicas := Assignment{}, len(r.Held)+r.Replace, r.Replicas()
	maps.Copy(assignment, r.Held)
	for _, c := range selected {
		if limit == 0 || len(assignment) < limit {
			assignment[c.Name] = replicas
		}
	}
	return assignment
}

// divide adds the missing replicas to those that are held.
func divide(r *Request, selected []*candidate, missing int32) (Assignment, *Refusal) {
	assignment := make(Assignment, len(selected))
	for _, c := range selected {
		assignment[c.Name] = 0
	}
	maps.Copy(assignment, r.Held)
	byRoom := NeedsRoom(r.Policy)
	if r.Policy.ReplicaScheduling.ReplicaDivisionPreference == v1alpha1.DivisionAggregated {
		selected = fewest(selected, missing)
	}
	var room int64
	parties := make([]party, len(selected))
	for i, c := range selected {
		room, parties[i] = room+int64(c.room), party{name: c.Name, weight: max(1, c.weight)}
		if byRoom {
			parties[i].weight = c.room
		}
	}
	if byRoom && room < int64(missing) {
		return nil, &Refusal{v1alpha1.ReasonUnschedulable, fmt.Sprintf("Clusters available replicas %d are not enough to schedule.", room)}
	}
	for _, p := range apportion(missing, parties, r.UID) {
		assignment[p.name] += p.seats
	}
	return assignment, nil
}

// fewest is the shortest start of the candidates that has the room, with holders first and then the roomiest.
func fewest(candidates []*candidate, missing int32) []*candidate {
	slices.SortStableFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(min(1, b.held), min(1, a.held)), cmp.Compare(b.room, a.room))
	})
	for i, c := range candidates {
		if missing -= c.room; missing <= 0 {
			return candidates[:i+1]
		}
	}
	return candidates
}

// shrink takes from each cluster in proportion to what it holds.
func shrink(r *Request) Assignment {
	var parties []party
	for name, held := range r.Held {
		parties = append(parties, party{name: name, weight: held})
	}
	assignment := Assignment{}
	for _, p := range apportion(r.Replicas(), parties, r.UID) {
		assignment[p.name] = p.seats
	}
	return assignment
}
