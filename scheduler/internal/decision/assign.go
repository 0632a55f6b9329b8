package decision

import (
	"cmp"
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
	// entitled means that the queue may preempt for it, but that there are no victims. Such a head lays
	// claim to quota for the rest of its round.
	entitled
	// preempts has a victim in its own queue, and reclaims has only victims in others.
	preempts
	reclaims
	fits
)

// rank orders flavors.
type rank struct {
	grade grade
	// borrowing is how far up the tree it borrows.
	borrowing int
}

func (p policy) prefers(a, b rank) bool {
	switch {
	case a.grade == noFit || b.grade == noFit:
		return a.grade != noFit
	case a.grade == b.grade || p.shunsBorrowing && a.borrowing != b.borrowing:
		return a.borrowing < b.borrowing
	default:
		return a.grade > b.grade
	}
}

// settlesFor reports whether a flavor is good enough to end the search.
func (p policy) settlesFor(r rank) bool {
	return (r.grade == fits || r.grade > entitled && p.stopsAtPreempting) && (r.borrowing == 0 || p.stopsAtBorrowing)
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
	// postings is usage again, and reason is why it is not viable. They are set for a head only.
	postings postings
	reason   *reason
	// untried has the searches that stopped before their last flavor.
	untried positions
	// refusals and short are empty if it fits.
	refusals []refusal
	short    []slot
	// victims, if there are any, make room for all of it.
	victims []victim
	// hearing is nil if no judge has a say. wait is nil unless one refused some candidate, and there is no room yet.
	hearing *hearing
	wait    *wait
	// onNodes is nil unless node fit has agreed to it.
	onNodes *nodeChoice
}

func (a *assignment) isViable() bool { return a.grade == fits || a.victims != nil }

// assigner chooses flavors for one Workload in line.
type assigner struct {
	*State
	entry  *entry
	policy policy
	from   positions
	// hearing is nil if no judge has a say. barred is the flavors that it has ruled out so far.
	hearing *hearing
	barred  []bar
	// lineups is nil unless nothing but reservations is charged to the tree, which allows shortcuts.
	lineups *lineups
	// record, unless nil, gathers a precedent.
	record *precedent
}

// assign makes the choice in full, whatever is charged to the tree.
func (s *State) assign(e *entry) *assignment {
	return assigner{State: s, entry: e, policy: e.queue.policy, hearing: s.openHearing(e)}.decide()
}

// assignHead comes to the same as assign, at the start of a round. Others may share its result, so that must not be changed.
func (s *State) assignHead(e *entry, from positions, shared *lineups) *assignment {
	chooser := assigner{State: s, entry: e, policy: e.queue.policy, from: from, hearing: s.openHearing(e), lineups: shared}
	var known *precedents
	if chooser.hearing == nil && from == nil {
		known = e.precedents()
	}
	if known != nil {
		if p := known.find(&chooser); p != nil {
			return p.choice
		}
		chooser.record = new(precedent)
	}
	a := chooser.decide()
	if a.postings = e.queue.node.post(a.usage); !a.isViable() {
		a.reason = reasonOf(e, a)
	}
	if known != nil {
		chooser.record.choice = a
		known.add(chooser.record)
	}
	return a
}

func reasonOf(e *entry, refused *assignment) *reason {
	if e.demand.flaw != "" {
		return &reason{cause: flawedRequests, subject: e.demand.flaw}
	}
	return &reason{cause: noFlavor, refusals: refused.refusals}
}

func (s assigner) decide() *assignment {
	switch {
	case s.entry.demand.flaw != "":
		return &assignment{}
	case s.hearing == nil:
		return s.choose()
	default:
		return s.hearing.conclude(s.choose())
	}
}

// choose returns Kueue's choice. If that leads nowhere, and has no flavor left to try, a flavor that was
// passed over in the hope of preempting may still have room.
func (s assigner) choose() *assignment {
	chosen, p := s.largest(), s.policy
	passesOverRoom := p.shunsBorrowing || p.preempts() && p.stopsAtPreempting
	if chosen.isViable() || chosen.untried != nil || !passesOverRoom {
		return chosen
	}
	s.policy, s.from = p.withoutPreemption(), nil
	if plain := s.largest(); plain.grade == fits {
		return plain
	}
	return chosen
}

// largest takes the whole demand if that is viable, and else the largest part that is.
func (s assigner) largest() *assignment {
	d := s.entry.demand
	whole := s.assignJudged(d.sets)
	shrinkable := slices.IndexFunc(d.sets, func(set podSet) bool { return set.minCount < set.count })
	if whole.isViable() || shrinkable < 0 {
		return whole
	}
	sets, full, best := slices.Clone(d.sets), d.sets[shrinkable], whole
	sort.Search(int(full.count-full.minCount), func(fewer int) bool {
		sets[shrinkable].count = full.count - 1 - int32(fewer)
		part := s.assignJudged(sets)
		if part.isViable() {
			best = part
		}
		return part.isViable()
	})
	return best
}

// assignSets takes the pod sets in order. Each sees the usage of those before it.
func (s assigner) assignSets(sets []podSet) *assignment {
	a := &assignment{rank: rank{grade: fits}, usage: usage{}}
	for i := range sets {
		if s.assignSet(a, &sets[i], i); a.grade == noFit {
			return a
		}
	}
	if a.grade != fits && s.policy.preempts() {
		a.victims = s.victims(a.usage, a.short, nil)
	}
	return a
}

func (s assigner) assignSet(a *assignment, set *podSet, index int) {
	groups := s.entry.queue.object.Spec.ResourceGroups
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
		choice := s.searchFlavors(groups[g].Flavors, s.from[key], set, requests[g], a.usage)
		a.grade, a.borrowing = min(a.grade, choice.grade), max(a.borrowing, choice.borrowing)
		obstacles = append(obstacles, choice.obstacles...)
		if choice.grade == noFit {
			continue
		}
		a.short = append(a.short, choice.short...)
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
		case g < 0 && r.units > 0 && set.count > 0 && !set.ignoresUndeclared:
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
	// rank has the worst grade and the highest borrowing of its resources, and worst is that of the least preferred.
	rank
	worst rank
	short []slot
	// obstacles has those of every flavor that was tried, unless this one fits.
	obstacles []obstacle
	// next is the index of the first flavor that was not tried.
	next int
}

// searchFlavors returns the first flavor that is good enough to stop at, or else the earliest of the best.
func (s assigner) searchFlavors(flavors []kueue.FlavorQuotas, start int, set *podSet, requests []request, earlier usage) choice {
	var best choice
	var obstacles []obstacle
	next := start
	for settled := false; next < len(flavors) && !settled; next++ {
		if o := cmp.Or(mismatch(set.pod, s.flavors[flavors[next].Name]), s.barOn(set.name, flavors[next].Name)); o != nil {
			obstacles = append(obstacles, *o)
			continue
		}
		c := s.tryFlavor(flavors[next].Name, requests, set.count, earlier)
		obstacles = append(obstacles, c.obstacles...)
		if settled = s.policy.settlesFor(c.worst); settled || s.policy.prefers(c.worst, best.worst) {
			best = c
		}
	}
	if best.next = next; best.grade != fits {
		best.obstacles = obstacles
	}
	return best
}

func (s assigner) tryFlavor(flavor kueue.ResourceFlavorReference, requests []request, count int32, earlier usage) choice {
	c := choice{flavor: flavor, rank: rank{grade: fits}, worst: rank{grade: fits}}
	for _, r := range requests {
		at, size := slot{flavor, r.resource}, amount.Product(r.units, count)
		got, blocked := s.tryResource(at, earlier[at], size)
		if blocked != nil {
			blocked.slot = at
			c.obstacles, c.short = append(c.obstacles, *blocked), append(c.short, at)
		}
		if got.grade == entitled && c.grade != noFit && s.policy.preempts() {
			got = s.tryPreempting(at, earlier[at].Plus(size), got)
		}
		if s.policy.prefers(c.worst, got) {
			c.worst = got
		}
		c.grade, c.borrowing = min(c.grade, got.grade), max(c.borrowing, got.borrowing)
	}
	return c
}

func (s assigner) tryResource(at slot, earlier, size amount.Amount) (rank, *obstacle) {
	a, total := s.entry.queue.node.account(at), earlier.Plus(size)
	if !size.IsCountable() {
		return rank{}, &obstacle{kind: uncountable}
	}
	if capacity := a.capacity(); total.Exceeds(capacity) {
		return rank{}, &obstacle{kind: overCapacity, earlier: earlier, wanted: size, limit: capacity}
	}
	r, available := s.rankOf(a, total)
	if s.record != nil {
		s.record.answers = append(s.record.answers, answer{account: a, total: total, available: available, rank: r})
	}
	if r.grade == fits {
		return r, nil
	}
	return r, &obstacle{kind: quotaInUse, wanted: total, limit: available}
}

// rankOf is for a request within the account's capacity.
func (s *assigner) rankOf(a *account, total amount.Amount) (r rank, available amount.Amount) {
	lender, available := a.lender(total), a.available()
	if !total.Exceeds(available) {
		return rank{grade: fits, borrowing: lender.node.height}, available
	}
	outranksBorrowers := s.policy.whileBorrowing || s.settings.FairSharing != nil && s.policy.reclaim != kueue.PreemptionPolicyNever
	if !total.Exceeds(a.quota) || lender.parent != nil || outranksBorrowers {
		return rank{grade: entitled, borrowing: lender.node.height}, available
	}
	return rank{}, available
}

// tryPreempting grades one resource by a search of its own, and measures its borrowing with those victims gone.
func (s assigner) tryPreempting(at slot, size amount.Amount, otherwise rank) rank {
	victims := s.victims(usage{at: size}, []slot{at}, nil)
	if victims == nil {
		return otherwise
	}
	chargeVictims(victims, -1)
	defer chargeVictims(victims, +1)
	r := rank{grade: reclaims, borrowing: s.entry.queue.node.account(at).lender(size).node.height}
	if slices.ContainsFunc(victims, func(v victim) bool { return v.from == s.entry.queue }) {
		r.grade = preempts
	}
	return r
}
