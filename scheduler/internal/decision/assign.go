package decision

import (
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
)

// grade is how well a request fits, worst first.
type grade int

const (
	// noFit means that the queue has no title to the quota that is missing.
	noFit grade = iota
	// entitled means that it does not fit now, but asks only for what is the queue's, or its cohort's
	// below the root. Such a head lays claim to quota for the rest of its round.
	entitled
	fits
)

// rank orders flavors: by grade, and then by how far up the tree they borrow.
type rank struct {
	grade     grade
	borrowing int
}

func (r rank) betterThan(other rank) bool {
	return r.grade > other.grade || r.grade == other.grade && r.grade != noFit && r.borrowing < other.borrowing
}

// searchKey names one flavor search: that of a pod set in a resource group.
type searchKey struct{ set, group int }

// positions says at which flavor searches start. Those that it lacks start at the first.
type positions map[searchKey]int

// assignment is a flavor for each resource of each pod set.
type assignment struct {
	// rank has the worst grade, and the highest borrowing, of any resource.
	rank
	sets  []kueue.PodSetAssignment
	usage usage
	// untried has the searches that stopped before their last flavor.
	untried positions
	// refusals is empty if it fits.
	refusals []refusal
}

// assign chooses flavors for a demand. If the whole does not fit, it takes the largest part that does.
func (s *State) assign(q *clusterQueue, d *demand, from positions) *assignment {
	whole := s.assignSets(q, d.sets, from)
	shrinkable := slices.IndexFunc(d.sets, func(set podSet) bool { return set.minCount < set.count })
	if whole.grade == fits || shrinkable < 0 {
		return whole
	}
	sets, full, best := slices.Clone(d.sets), d.sets[shrinkable], whole
	sort.Search(int(full.count-full.minCount), func(fewer int) bool {
		sets[shrinkable].count = full.count - 1 - int32(fewer)
		part := s.assignSets(q, sets, from)
		if part.grade == fits {
			best = part
		}
		return part.grade == fits
	})
	return best
}

// assignSets takes the pod sets in order. Each sees the usage of those before it.
func (s *State) assignSets(q *clusterQueue, sets []podSet, from positions) *assignment {
	a := &assignment{rank: rank{grade: fits}, usage: usage{}}
	for i := range sets {
		if s.assignSet(a, q, &sets[i], i, from); a.grade == noFit {
			break
		}
	}
	return a
}

func (s *State) assignSet(a *assignment, q *clusterQueue, set *podSet, index int, from positions) {
	groups := q.object.Spec.ResourceGroups
	requests, obstacles := splitByGroup(set, groups)
	if obstacles != nil {
		a.grade = noFit
	}
	out := kueue.PodSetAssignment{Name: set.name, Count: new(set.count), Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{}, ResourceUsage: corev1.ResourceList{}}
	untried := positions{}
	for g := range groups {
		if len(requests[g]) == 0 {
			continue
		}
		key := searchKey{set: index, group: g}
		choice := s.searchFlavors(q, groups[g].Flavors, from[key], set, requests[g], a.usage)
		a.grade, a.borrowing = min(a.grade, choice.grade), max(a.borrowing, choice.highestBorrowing)
		obstacles = append(obstacles, choice.obstacles...)
		if choice.grade == noFit {
			continue
		}
		if choice.next < len(groups[g].Flavors) {
			untried[key] = choice.next
		}
		for _, r := range requests[g] {
			size, at := amount.Product(r.units, set.count), slot{choice.flavor, r.resource}
			a.usage[at] = a.usage[at].Plus(size)
			out.Flavors[r.resource], out.ResourceUsage[r.resource] = choice.flavor, size.Quantity(r.resource)
		}
	}
	a.sets = append(a.sets, out)
	if obstacles != nil {
		a.refusals = append(a.refusals, refusal{set: set.name, obstacles: obstacles})
	}
	// Other flavors for this set cannot help if one of its groups has none at all.
	if a.grade != noFit && len(untried) > 0 {
		maps.Copy(untried, a.untried)
		a.untried = untried
	}
}

// splitByGroup returns the requests that each group covers, and an obstacle for each that none does.
func splitByGroup(set *podSet, groups []kueue.ResourceGroup) (byGroup [][]request, uncovered []obstacle) {
	groupOf := func(name corev1.ResourceName) int {
		return slices.IndexFunc(groups, func(g kueue.ResourceGroup) bool { return slices.Contains(g.CoveredResources, name) })
	}
	byGroup = make([][]request, len(groups))
	for _, r := range set.requests {
		switch g := groupOf(r.resource); {
		case g < 0 && r.units > 0 && set.count > 0:
			uncovered = append(uncovered, obstacle{kind: notCovered, slot: slot{resource: r.resource}})
		case g >= 0 && r.resource != corev1.ResourcePods:
			byGroup[g] = append(byGroup[g], r)
		}
	}
	if g := groupOf(corev1.ResourcePods); g >= 0 {
		byGroup[g] = append(byGroup[g], request{resource: corev1.ResourcePods, units: 1})
	}
	return byGroup, uncovered
}

// choice is a flavor for the resources of one group.
type choice struct {
	flavor kueue.ResourceFlavorReference
	// rank is that of its worst resource.
	rank
	highestBorrowing int
	// obstacles has those of every flavor that was tried, unless this one fits.
	obstacles []obstacle
	// next is the index of the first flavor that was not tried.
	next int
}

// searchFlavors returns the first flavor that is good enough to stop at, or else the earliest of the best.
func (s *State) searchFlavors(q *clusterQueue, flavors []kueue.FlavorQuotas, start int, set *podSet, requests []request, earlier usage) choice {
	stopsAtBorrowing := q.object.Spec.FlavorFungibility == nil || q.object.Spec.FlavorFungibility.WhenCanBorrow != kueue.TryNextFlavor
	var best choice
	var obstacles []obstacle
	for i := start; i < len(flavors); i++ {
		if o := mismatch(set.pod, s.flavors[flavors[i].Name]); o != nil {
			obstacles = append(obstacles, *o)
			continue
		}
		c := tryFlavor(q.node, flavors[i].Name, requests, set.count, earlier)
		if c.grade == fits && (c.borrowing == 0 || stopsAtBorrowing) {
			c.next = i + 1
			return c
		}
		obstacles = append(obstacles, c.obstacles...)
		if c.betterThan(best.rank) {
			best = c
		}
	}
	if best.next = len(flavors); best.grade != fits {
		best.obstacles = obstacles
	}
	return best
}

func tryFlavor(n *node, flavor kueue.ResourceFlavorReference, requests []request, count int32, earlier usage) choice {
	c := choice{flavor: flavor, rank: rank{grade: fits}}
	for _, r := range requests {
		at := slot{flavor, r.resource}
		got, blocked := tryResource(n.account(at), earlier[at], amount.Product(r.units, count))
		if blocked != nil {
			blocked.slot = at
			c.obstacles = append(c.obstacles, *blocked)
		}
		if c.betterThan(got) {
			c.rank = got
		}
		c.highestBorrowing = max(c.highestBorrowing, got.borrowing)
	}
	return c
}

func tryResource(a *account, earlier, size amount.Amount) (rank, *obstacle) {
	total := earlier.Plus(size)
	if !size.IsCountable() {
		return rank{}, &obstacle{kind: uncountable}
	}
	if capacity := a.capacity(); total.Exceeds(capacity) {
		return rank{}, &obstacle{kind: overCapacity, earlier: earlier, wanted: size, limit: capacity}
	}
	lender, available := a.lender(total), a.available()
	if !total.Exceeds(available) {
		return rank{grade: fits, borrowing: lender.node.height}, nil
	}
	short := &obstacle{kind: quotaInUse, wanted: total, limit: available}
	if !total.Exceeds(a.quota) || lender.parent != nil {
		return rank{grade: entitled, borrowing: lender.node.height}, short
	}
	return rank{}, short
}
