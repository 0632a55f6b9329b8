package decision

import (
	"maps"
	"math"
	"slices"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// This file tells a hunt, without a look at the other queues, that none of them has a victim for it. In a full tree
// that is the answer for nearly every head. What it keeps follows the reservations, so it must not be asked while a
// search or a claim is charged to the tree.

// maxExposures bounds how many exposures an account remembers, and how many lineups a round.
const maxExposures = 16

// maxCompared bounds the search for a repeated usage, for a queue whose Workloads all differ.
const maxCompared = 8

// holdings is what is known of the reservations at or below a node. A change to one of them voids it.
type holdings struct {
	// edition counts those changes.
	edition uint64
	// lowest is the lowest priority among a queue's holders.
	lowest    int64
	hasLowest bool
	// present is the node's share, and afterOne the highest that the loss of one borrower's Workload would leave it.
	present, afterOne share
	hasShares         bool
	// sizes has the usages of a queue's holders, with few repeats.
	sizes []postings
}

// exposure is the children of a cohort that borrow a slot for a queue with a Workload below some priority.
type exposure struct {
	edition           uint64
	ceiling           int64
	present, afterOne podium
}

// podium has the two highest shares, so that it can leave out the preemptor's own side.
type podium [2]struct {
	node  *node
	share share
}

func (p *podium) add(n *node, s share) {
	switch {
	case p[0].node == nil || s.compare(p[0].share) > 0:
		p[1], p[0].node, p[0].share = p[0], n, s
	case p[1].node == nil || s.compare(p[1].share) > 0:
		p[1].node, p[1].share = n, s
	}
}

func (p *podium) highestBesides(ours *node) (highest share, found bool) {
	if p[0].node == ours {
		return p[1].share, p[1].node != nil
	}
	return p[0].share, p[0].node != nil
}

func (n *node) forgetHoldings() {
	for ; n != nil; n = n.parent {
		n.holdings = holdings{edition: n.holdings.edition + 1}
	}
}

// holdsBelow reports whether a queue's node has a holder of lower priority.
func (n *node) holdsBelow(ceiling int64) bool {
	if h := &n.holdings; !h.hasLowest {
		h.lowest, h.hasLowest = math.MaxInt64, true
		for e := range n.queue.holders {
			h.lowest = min(h.lowest, int64(e.priority))
		}
	}
	return n.holdings.lowest < ceiling
}

// ceilingOf is above the priority of all that a policy lets a Workload outrank.
func ceilingOf(preemptor *entry, policy kueue.PreemptionPolicy) int64 {
	switch policy {
	case kueue.PreemptionPolicyNever:
		return math.MinInt64
	case kueue.PreemptionPolicyAny:
		return math.MaxInt64
	case kueue.PreemptionPolicyLowerOrNewerEqualPriority:
		return int64(preemptor.priority) + 1
	default:
		return int64(preemptor.priority)
	}
}

func (n *node) shares() (present, afterOne share) {
	h := &n.holdings
	if !h.hasShares {
		h.present, h.hasShares = n.share(), true
		n.eachBorrowedSize(func(size postings) {
			size.charge(-1)
			if s := n.share(); s.compare(h.afterOne) > 0 {
				h.afterOne = s
			}
			size.charge(+1)
		})
	}
	return h.present, h.afterOne
}

// eachBorrowedSize visits the usages of the holders that are reached through nodes that borrow.
func (n *node) eachBorrowedSize(visit func(postings)) {
	if !n.borrows() {
		return
	}
	for _, child := range n.children {
		child.eachBorrowedSize(visit)
	}
	h := &n.holdings
	if n.queue != nil && h.sizes == nil {
		var latest []usage
		for e := range n.queue.holders {
			if !slices.ContainsFunc(latest, func(u usage) bool { return maps.Equal(u, e.hold.usage) }) {
				latest, h.sizes = append(latest[max(0, len(latest)-maxCompared):], e.hold.usage), append(h.sizes, n.post(e.hold.usage))
			}
		}
	}
	for _, size := range h.sizes {
		visit(size)
	}
}

// exposure is of a cohort's account. Without fair sharing all its shares are zero.
func (a *account) exposure(ceiling int64, fair bool) *exposure {
	edition := a.node.holdings.edition
	if len(a.exposures) > 0 && a.exposures[0].edition != edition {
		a.exposures = a.exposures[:0]
	}
	for i := range a.exposures {
		if a.exposures[i].ceiling == ceiling {
			return &a.exposures[i]
		}
	}
	x := exposure{edition: edition, ceiling: ceiling}
	for _, child := range a.children {
		if !child.isExposed(ceiling, fair) {
			continue
		}
		var present, afterOne share
		if fair {
			present, afterOne = child.node.shares()
		}
		x.present.add(child.node, present)
		x.afterOne.add(child.node, afterOne)
	}
	a.exposures = append(a.exposures[:len(a.exposures)%maxExposures], x)
	return &a.exposures[len(a.exposures)-1]
}

func (a *account) isExposed(ceiling int64, fair bool) bool {
	if q := a.node.queue; q != nil {
		return a.borrows() && a.node.holdsBelow(ceiling) && q.isActive()
	}
	return a.node.borrows() && a.exposure(ceiling, fair).present[0].node != nil
}

// need is what a hunt is for, on the accounts of the preemptor's queue.
type need struct {
	wanted postings
	short  []*account
}

// beforeRoom returns the candidates that come before the one whose loss makes room, or all if none does.
func (n need) beforeRoom(candidates []victim) []victim {
	for i := range candidates {
		if chargeVictims(candidates[i:i+1], -1); n.wanted.fit() {
			chargeVictims(candidates[:i+1], +1)
			return candidates[:i]
		}
	}
	chargeVictims(candidates, +1)
	return candidates
}

// mayReachOthers returns false only if a hunt would end as it does when it keeps to the preemptor's queue. neighbours is those
// that it may take there before it turns to others. Each that goes strengthens its case, so that is judged with all of them gone.
func (n need) mayReachOthers(preemptor *entry, neighbours []victim, fair *kueueconfig.FairSharing) bool {
	policy := &preemptor.queue.policy
	if policy.reclaim == kueue.PreemptionPolicyNever {
		return false
	}
	ceiling, isExposed := ceilingOf(preemptor, policy.reclaim), false
	// This does not stop early, so that nothing is left to work out once the tree is charged.
	for _, a := range n.short {
		for ; a.parent != nil; a = a.parent {
			_, found := a.parent.exposure(ceiling, fair != nil).present.highestBesides(a.node)
			isExposed = isExposed || found
		}
	}
	switch {
	case !isExposed:
		return false
	case fair == nil:
		return policy.whileBorrowing || n.mayHaveTitle(neighbours)
	}
	n.wanted.charge(+1)
	defer n.wanted.charge(-1)
	if !slices.ContainsFunc(n.short, (*account).borrows) {
		return true
	}
	chargeVictims(neighbours, -1)
	defer chargeVictims(neighbours, +1)
	for _, a := range n.short {
		for ; a.parent != nil; a = a.parent {
			if a.parent.exposure(ceiling, true).mayYieldTo(a.node, fair.PreemptionStrategies) {
				return true
			}
		}
	}
	return false
}

// mayHaveTitle reports whether the request could be within the quota of its queue, or of a cohort below the root.
func (n need) mayHaveTitle(neighbours []victim) bool {
	if !slices.ContainsFunc(n.wanted, func(p posting) bool { return p.account.lender(p.size).parent == nil }) {
		return true
	}
	chargeVictims(neighbours, -1)
	defer chargeVictims(neighbours, +1)
	return !slices.ContainsFunc(n.wanted, func(p posting) bool { return p.account.lender(p.size) != p.account })
}

// mayYieldTo is hunt.permits for the best of all victims beside the preemptor's side.
func (x *exposure) mayYieldTo(ours *node, strategies []kueueconfig.PreemptionStrategy) bool {
	present, found := x.present.highestBesides(ours)
	if !found {
		return false
	}
	afterOne, _ := x.afterOne.highestBesides(ours)
	s := ours.share()
	for _, strategy := range strategies {
		if initial := strategy == kueueconfig.LessThanInitialShare; initial && s.compare(present) < 0 || !initial && s.compare(afterOne) <= 0 {
			return true
		}
	}
	return false
}
