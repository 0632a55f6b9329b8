package decision

import (
	"slices"

	"sluice.dev/sluice/internal/amount"
)

// precedent is a choice of flavors without victims or judges, and all that it asked about the tree's usage. While the
// answers stay the same, so does the choice for any Workload of that shape. Checking them costs a small part of
// choosing, and each release of quota has every crowd of its tree choose. It does not change once made.
type precedent struct {
	choice *assignment
	// answers has the requests that were within capacity. The others get the same answer until the tree is rebuilt.
	answers []answer
	// hunts found nobody.
	hunts []need
	// hasVictims rules it out.
	hasVictims bool
}

type answer struct {
	account          *account
	total, available amount.Amount
	rank             rank
}

// precedents has two, because a full tree goes back and forth between having room and having none.
type precedents struct{ fitting, refused *precedent }

// precedents returns nil for a Workload that has no like in its line, and that will be parked if it is refused.
func (e *entry) precedents() *precedents {
	l, c := &e.queue.line, e.crowd
	if e.queue.policy.strict {
		if l.headDemand != e.demand {
			l.headDemand, l.headPrecedents = e.demand, precedents{}
		}
		return &l.headPrecedents
	}
	if c == nil && len(l.parked) > 0 {
		c = l.parked[e.shape()]
	}
	if c == nil {
		return nil
	}
	return &c.precedents
}

func (l *line) forgetPrecedents() {
	l.headDemand, l.headPrecedents = nil, precedents{}
	for _, c := range l.parked {
		c.precedents = precedents{}
	}
}

// find returns one that holds, or nil.
func (all *precedents) find(s *assigner) *precedent {
	for _, p := range [...]*precedent{all.refused, all.fitting} {
		if p != nil && s.mayFollow(p) {
			return p
		}
	}
	return nil
}

func (all *precedents) add(p *precedent) {
	switch {
	case p.hasVictims:
	case p.choice.grade == fits:
		all.fitting = p
	default:
		// Only an admission needs the sets, which are most of a choice's memory.
		all.refused, p.choice.sets = p, nil
	}
}

func (s *assigner) mayFollow(p *precedent) bool {
	e, sameShortfalls := s.entry, true
	for i := range p.answers {
		was := &p.answers[i]
		r, available := s.rankOf(was.account, was.total)
		if r != was.rank {
			return false
		}
		sameShortfalls = sameShortfalls && (r.grade == fits || available == was.available)
	}
	// How much is missing matters only to a condition that is about to be written.
	if !sameShortfalls && p.choice.grade != fits && (e.unexplained || !e.reason.sameCause(p.choice.reason)) {
		return false
	}
	if len(p.hunts) > 0 && e.queue.node.holdsBelow(ceilingOf(e, s.policy.withinQueue)) {
		return false
	}
	return !slices.ContainsFunc(p.hunts, func(n need) bool { return n.mayReachOthers(e, nil, s.settings.FairSharing) })
}

func (p *precedent) noteHunt(n need, victims []victim) {
	// A request for one resource is hunted for twice.
	same := func(other need) bool {
		return slices.Equal(n.wanted, other.wanted) && slices.Equal(n.short, other.short)
	}
	if p.hasVictims = p.hasVictims || victims != nil; !slices.ContainsFunc(p.hunts, same) {
		p.hunts = append(p.hunts, n)
	}
}
