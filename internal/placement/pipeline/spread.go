package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
)

// group is the candidates of one provider, region, zone or label value, or a single one.
type group struct {
	name string
	// members keep their rank, so the first is the best.
	members []*candidate
	room    int64
	// isFixed keeps it from being passed over.
	isFixed bool
}

// selectClusters narrows ranked candidates down to what the spread constraints allow, and keeps their order.
// Clusters that hold a share count against the constraints, whether they are candidates or not.
func selectClusters(r *Request, candidates []*candidate, holders []*Cluster, needsRoom int64) ([]*candidate, *Refusal) {
	constraints := slices.Clone(r.Policy.SpreadConstraints)
	if len(constraints) == 2 && constraints[0].IsOnClusters() {
		slices.Reverse(constraints)
	}
	// leaders are the best of as many groups as there must be. A limit on clusters must not drop them.
	leaders := sets.New[string]()
	for _, constraint := range constraints {
		held := sets.New[string]()
		for _, holder := range holders {
			held.Insert(holder.groupsOf(constraint)...)
		}
		groups, least := groupsAmong(candidates, constraint), max(1, int(constraint.MinGroups))
		heldElsewhere := len(held)
		for _, g := range groups {
			if g.isFixed = held.Has(g.name) || leaders.Has(g.name); held.Has(g.name) {
				heldElsewhere--
			}
		}
		if found := len(groups) + heldElsewhere; found < least {
			return nil, &Refusal{v1alpha1.ReasonNoClusterFit, fmt.Sprintf("The spread constraint on %s needs %d, and the available clusters make %d.",
				cmp.Or(constraint.SpreadByLabel, string(constraint.SpreadByField), string(v1alpha1.FieldCluster)), least, found)}
		}
		if constraint.MaxGroups > 0 {
			groups = choose(groups, int(constraint.MaxGroups)-heldElsewhere, needsRoom)
		}
		chosen, lacking := sets.New[*candidate](), least-len(held)
		for _, g := range groups {
			if chosen.Insert(g.members...); lacking > 0 && !held.Has(g.name) {
				leaders.Insert(g.members[0].Name)
				lacking--
			}
		}
		candidates = slices.DeleteFunc(candidates, func(c *candidate) bool { return !chosen.Has(c) })
	}
	return candidates, nil
}

// groupsAmong ranks the groups by their best member.
func groupsAmong(candidates []*candidate, constraint v1alpha1.SpreadConstraint) (groups []*group) {
	byName := map[string]*group{}
	for _, c := range candidates {
		for _, name := range c.groupsOf(constraint) {
			g := byName[name]
			if g == nil {
				g = &group{name: name}
				byName[name], groups = g, append(groups, g)
			}
			g.members, g.room = append(g.members, c), g.room+int64(c.room)
		}
	}
	return groups
}

// choose takes the fixed groups, and then the best up to a limit. While they lack the room, it swaps roomier ones in,
// from the last place upwards.
func choose(groups []*group, limit int, needsRoom int64) []*group {
	var chosen, others []*group
	for _, g := range groups {
		if g.isFixed {
			chosen = append(chosen, g)
		} else {
			others = append(others, g)
		}
	}
	fixed := len(chosen)
	open := min(max(0, limit-fixed), len(others))
	chosen, others = append(chosen, others[:open]...), others[open:]
	for _, g := range chosen {
		needsRoom -= g.room
	}
	for i := len(chosen) - 1; i >= fixed && needsRoom > 0 && len(others) > 0; i-- {
		roomiest := slices.MaxFunc(others, func(a, b *group) int { return cmp.Compare(a.room, b.room) })
		if gain := roomiest.room - chosen[i].room; gain > 0 {
			others[slices.Index(others, roomiest)], chosen[i] = chosen[i], roomiest
			needsRoom -= gain
		}
	}
	return chosen
}
