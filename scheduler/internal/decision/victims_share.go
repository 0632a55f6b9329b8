package decision

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// pool is the candidates that are left, by queue, first to go first.
type pool map[*clusterQueue][]victim

func (p pool) pop(q *clusterQueue, why string) victim {
	v := p[q][0]
	p[q], v.why = p[q][1:], why
	return v
}

// byShare is the search with fair sharing. All shares in it count the preemptor's request.
func (h *hunt) byShare(strategies []kueueconfig.PreemptionStrategy) []victim {
	all := pool{}
	for _, q := range h.reach {
		if candidates := h.candidates(q); candidates != nil {
			all[q] = candidates
		}
	}
	if len(all) == 0 {
		return nil
	}
	h.home().charge(h.wanted, +1)
	defer h.home().charge(h.wanted, -1)
	for {
		refused := pool{}
		if !h.firstPass(maps.Clone(all), strategies[0], refused) && (len(strategies) == 1 || !h.secondPass(refused, strategies[1])) {
			h.restore()
			return nil
		}
		spared := h.trim(h.hasRoomAsCharged)
		victims := h.restore()
		if len(spared) == 0 || h.isFair(victims, strategies) {
			return victims
		}
		// Victims that lowered the preemptor's share are not needed for room, so they cannot justify the others.
		for _, v := range spared {
			all[v.from] = slices.DeleteFunc(all[v.from], func(other victim) bool { return other.entry == v.entry })
		}
	}
}

func (h *hunt) hasRoomAsCharged() bool {
	h.home().charge(h.wanted, -1)
	defer h.home().charge(h.wanted, +1)
	return h.home().fits(h.wanted)
}

// firstPass takes from the richest queue until there is room, and sets aside those that the strategy protects.
func (h *hunt) firstPass(left pool, strategy kueueconfig.PreemptionStrategy, refused pool) (hasRoom bool) {
	reclaims := !h.home().borrowsAny(h.short)
	for q := range h.richestFirst(left) {
		why := kueue.InCohortFairSharingReason
		switch {
		case q == h.preemptor.queue:
			why = kueue.InClusterQueueReason
		case reclaims:
			why = kueue.InCohortReclamationReason
		default:
			for ours := h.shareAgainst(q); len(left[q]) > 0 && !h.permits(strategy, ours, left[q][0]); {
				refused[q] = append(refused[q], left.pop(q, why))
			}
		}
		if len(left[q]) == 0 {
			continue
		}
		if h.take(left.pop(q, why)); h.mayStop(h.hasRoomAsCharged) {
			return true
		}
	}
	return h.stopsAtLast(h.hasRoomAsCharged)
}

// secondPass takes at most one more from each queue.
func (h *hunt) secondPass(left pool, strategy kueueconfig.PreemptionStrategy) (hasRoom bool) {
	for q := range h.richestFirst(left) {
		v := left[q][0]
		if delete(left, q); !h.permits(strategy, h.shareAgainst(q), v) {
			continue
		}
		if h.take(v); h.mayStop(h.hasRoomAsCharged) {
			return true
		}
	}
	return h.stopsAtLast(h.hasRoomAsCharged)
}

// shareAgainst is the share of the preemptor's side, where its path and another queue's part.
func (h *hunt) shareAgainst(q *clusterQueue) share {
	ours, _ := branches(h.home(), q.node)
	return ours.share()
}

func (h *hunt) permits(strategy kueueconfig.PreemptionStrategy, ours share, v victim) bool {
	_, theirs := branches(h.home(), v.from.node)
	if strategy == kueueconfig.LessThanInitialShare {
		return ours.compare(theirs.share()) < 0
	}
	v.from.node.charge(v.hold.usage, -1)
	defer v.from.node.charge(v.hold.usage, +1)
	return ours.compare(theirs.share()) <= 0
}

// isFair reports whether some strategy permits each victim, given the share that the preemptor ends up with.
func (h *hunt) isFair(victims []victim, strategies []kueueconfig.PreemptionStrategy) bool {
	final := make([]share, len(victims))
	chargeVictims(victims, -1)
	for i, v := range victims {
		final[i] = h.shareAgainst(v.from)
	}
	chargeVictims(victims, +1)

	defer h.restore()
	for i, v := range victims {
		permits := func(strategy kueueconfig.PreemptionStrategy) bool { return h.permits(strategy, final[i], v) }
		if v.why == kueue.InCohortFairSharingReason && !slices.ContainsFunc(strategies, permits) {
			return false
		}
		h.take(v)
	}
	return true
}

// wealth is how a child of a cohort stands, and the next candidate of the richest queue at or below it.
type wealth struct {
	share    share
	isCohort bool
	next     victim
}

// richestFirst follows the highest share down from the root to a queue that has candidates left, again and again. It
// passes only through nodes that borrow, or that lead to the preemptor. The caller changes only the queue that it got last.
func (h *hunt) richestFirst(left pool) iter.Seq[*clusterQueue] {
	return func(yield func(*clusterQueue) bool) {
		tournament := bracket[*clusterQueue, wealth]{
			bidFor: func(n *node, q *clusterQueue) (wealth, bool) {
				if len(left[q]) == 0 || !n.borrows() && !n.contains(h.home()) {
					return wealth{}, false
				}
				return wealth{share: n.share(), isCohort: n.queue == nil, next: left[q][0]}, true
			},
			compare: func(a, b *wealth) int {
				// A cohort wins a tie, because there may be a richer queue in it.
				if order := cmp.Or(b.share.compare(a.share), trueFirst(a.isCohort, b.isCohort)); order != 0 {
					return order
				}
				return h.compare(a.next, b.next)
			},
		}
		tournament.play(slices.Collect(maps.Keys(left)), func(q *clusterQueue) *clusterQueue { return q })
		for q, found := tournament.winner(); found && yield(q); q, found = tournament.winner() {
			tournament.advance(true)
		}
	}
}
