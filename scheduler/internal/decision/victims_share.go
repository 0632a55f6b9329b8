package decision

import (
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
	// With a lineup, this has only the queues for which that does not speak.
	all := pool{h.preemptor.queue: nil}
	for _, q := range h.reach {
		if candidates := h.candidates(q); candidates != nil {
			all[q] = candidates
		}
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
			if _, has := all[v.from]; !has {
				all[v.from] = slices.Clone(h.lineup.candidates[v.from])
			}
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
	for q := range h.richestFirst(left, !reclaims) {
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
	// The second pass must not take these from the lineup again.
	for q := range left {
		if refused[q] == nil {
			refused[q] = nil
		}
	}
	return h.stopsAtLast(h.hasRoomAsCharged)
}

// secondPass takes at most one more from each queue.
func (h *hunt) secondPass(left pool, strategy kueueconfig.PreemptionStrategy) (hasRoom bool) {
	for q := range h.richestFirst(left, true) {
		v := left.pop(q, kueue.InCohortFairSharingReason)
		if left[q] = nil; !h.permits(strategy, h.shareAgainst(q), v) {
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
