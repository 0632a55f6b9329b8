package decision

import (
	"cmp"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// standing is the preemptor's title against a candidate, strongest first.
type standing int

const (
	// intruder uses quota of a subtree that the preemptor is in and it is not, and the request is within that quota.
	intruder standing = iota
	// rival is in another queue, and has as good a title to the quota as the preemptor.
	rival
	// neighbour is in the preemptor's queue.
	neighbour
)

type candidate struct {
	victim
	standing standing
	// branch is the highest node above it that is not above the preemptor too.
	branch *node
	// needsNominal says that it may go only if the preemptor ends up borrowing nothing.
	needsNominal bool
}

// byPriority is the search without fair sharing.
func (h *hunt) byPriority() []victim {
	candidates := h.rankCandidates()
	for _, mayBorrow := range h.attempts(candidates) {
		hasRoom := func() bool { return h.home().fits(h.wanted) && (mayBorrow || h.home().covers(h.wanted)) }
		found := slices.ContainsFunc(candidates, func(c candidate) bool {
			if c.standing != neighbour && (c.needsNominal && mayBorrow || !h.borrowsUpTo(c.from.node, c.branch)) {
				return false
			}
			h.take(c.victim)
			return h.mayStop(hasRoom)
		})
		if found || h.stopsAtLast(hasRoom) {
			h.trim(hasRoom)
			return h.restore()
		}
		h.restore()
	}
	return nil
}

// attempts says for each run of the search whether the preemptor may end up borrowing. A run that may
// has more room, and one that may not has more candidates.
func (h *hunt) attempts(candidates []candidate) []bool {
	has := func(s standing) bool {
		return slices.ContainsFunc(candidates, func(c candidate) bool { return c.standing == s })
	}
	usedUp := slices.ContainsFunc(h.short, func(at slot) bool {
		a := h.home().account(at)
		return !a.quota.Exceeds(a.used)
	})
	switch whileBorrowing := h.preemptor.queue.policy.whileBorrowing; {
	case !has(intruder) && !has(rival), !whileBorrowing && usedUp:
		return []bool{true}
	case !whileBorrowing && !has(intruder):
		return []bool{false, true}
	default:
		return []bool{true, false}
	}
}

func (h *hunt) rankCandidates() (all []candidate) {
	own := h.preemptor.queue
	// entitled has the nodes above the preemptor at or below which the request is within quota.
	entitled, rest, within := map[*node]bool{}, h.wanted, false
	for n := own.node; n != nil; n = n.parent {
		within = within || n.covers(rest)
		entitled[n], rest = within, n.beyondKept(rest)
	}
	for _, q := range h.reach {
		ours, theirs := branches(own.node, q.node)
		if q != own && !h.borrowsUpTo(q.node, theirs) {
			continue
		}
		for _, v := range h.candidates(q) {
			c := candidate{victim: v, standing: rival, branch: theirs}
			switch c.why = kueue.InCohortReclamationReason; {
			case q == own:
				c.standing, c.why = neighbour, kueue.InClusterQueueReason
			case entitled[ours]:
				c.standing = intruder
			case own.policy.whileBorrowing && v.priority < h.preemptor.priority && v.priority <= own.policy.borrowingThreshold:
				c.why = kueue.InCohortReclaimWhileBorrowingReason
			default:
				c.needsNominal = true
			}
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(trueFirst(a.hold.evicted, b.hold.evicted), cmp.Compare(a.standing, b.standing), h.compare(a.victim, b.victim))
	})
	return all
}

// borrowsUpTo reports whether every node from a queue's up to top borrows some of what is short.
func (h *hunt) borrowsUpTo(n, top *node) bool {
	for ; n != top.parent; n = n.parent {
		if !n.borrowsAny(h.short) {
			return false
		}
	}
	return true
}
