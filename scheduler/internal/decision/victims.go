package decision

import (
	"cmp"
	"iter"
	"slices"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// maxEvictions is how often a Workload can be preempted between two inputs to its tree; see noteInput.
// Kueue's rules allow rings of Workloads that evict each other, and this is what ends them.
const maxEvictions = 3

// victim is a Workload that holds quota in a queue, and the reason that its Preempted condition would get.
type victim struct {
	*entry
	from *clusterQueue
	why  string
}

// chargeVictims with -1 makes the tree look as if they had gone, and with +1 undoes that.
func chargeVictims(victims []victim, sign int) {
	for _, v := range victims {
		v.from.node.charge(v.hold.usage, sign)
	}
}

// hunt is one search for victims. It takes them out of the tree as it goes, and puts them back at the end.
type hunt struct {
	preemptor *entry
	wanted    usage
	// short is the part of wanted that does not fit.
	short []slot
	// reach is the queues that it looks at. lineup, unless nil, has the candidates of the others.
	reach  []*clusterQueue
	lineup *lineup
	// isStranger has it treat the preemptor's queue like any other.
	isStranger bool
	// suffice, unless nil, is the judges' word on whether some victims make room.
	suffice func([]victim) bool
	taken   []victim
	// askAt is how many must be taken before the judges are asked again.
	askAt int
}

// victims returns those whose eviction would make room for the Workload, or nil.
func (s assigner) victims(wanted usage, short []slot, suffice func([]victim) bool) []victim {
	own, fair := s.entry.queue, s.settings.FairSharing
	h := &hunt{preemptor: s.entry, wanted: usage{}, short: short, reach: own.reach(), suffice: suffice}
	h.wanted.add(wanted, +1)
	if s.lineups == nil || suffice != nil {
		return h.run(fair)
	}
	n := need{wanted: own.node.post(wanted)}
	for _, at := range short {
		n.short = append(n.short, own.node.account(at))
	}
	var neighbours, found []victim
	if own.node.holdsBelow(ceilingOf(s.entry, own.policy.withinQueue)) {
		neighbours = h.candidates(own)
	}
	gone := neighbours
	if fair != nil {
		gone = n.beforeRoom(neighbours)
	}
	switch reachesOthers := n.mayReachOthers(s.entry, gone, fair); {
	case reachesOthers && fair == nil:
		found = h.run(fair)
	case reachesOthers:
		h.lineup = s.lineups.of(h)
		fallthrough
	case neighbours != nil:
		h.reach = []*clusterQueue{own}
		found = h.run(fair)
	}
	if s.record != nil {
		s.record.noteHunt(n, found)
	}
	return found
}

func (h *hunt) run(fair *kueueconfig.FairSharing) []victim {
	switch {
	case h.isHopeless() || h.suffice != nil && !h.suffice(h.everybody()):
		return nil
	case fair != nil:
		return h.byShare(fair.PreemptionStrategies)
	default:
		return h.byPriority()
	}
}

func (h *hunt) home() *node { return h.preemptor.queue.node }

// eligible yields the Workloads of a queue that the preemptor may evict and that hold some of what is short.
func (h *hunt) eligible(q *clusterQueue) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		policy := h.policyAgainst(q)
		if policy == kueue.PreemptionPolicyNever {
			return
		}
		for e := range q.holders {
			if h.isEligible(e, policy) && !yield(e) {
				return
			}
		}
	}
}

// mayTake is eligible for one Workload that holds quota, anywhere.
func (h *hunt) mayTake(e *entry) bool {
	q := e.hold.cluster
	if q.tree == nil || q.tree != h.preemptor.queue.tree {
		return false
	}
	policy := h.policyAgainst(q)
	return policy != kueue.PreemptionPolicyNever && h.isEligible(e, policy)
}

func (h *hunt) policyAgainst(q *clusterQueue) kueue.PreemptionPolicy {
	switch own := h.preemptor.queue; {
	case q == own && !h.isStranger:
		return own.policy.withinQueue
	case own.policy.reclaim != kueue.PreemptionPolicyNever && q.isActive() && q.node.borrowsAny(h.short):
		return own.policy.reclaim
	default:
		return kueue.PreemptionPolicyNever
	}
}

func (h *hunt) isEligible(e *entry, policy kueue.PreemptionPolicy) bool {
	return outranks(h.preemptor, e, policy) && e.hold.holdsAny(h.short) && !isSpared(e, e.hold.cluster.tree)
}

func isSpared(e *entry, t *tree) bool {
	return !e.hold.evicted && (e.setAside != nil || t.evictions[e] >= maxEvictions)
}

// isHopeless saves most of the searches of a backlog: all the candidates together hold too little.
func (h *hunt) isHopeless() bool {
	return slices.ContainsFunc(h.short, func(at slot) bool {
		most := h.home().account(at).available()
		if h.lineup != nil {
			if most = most.Plus(h.lineup.holds[at]); !h.wanted[at].Exceeds(most) {
				return false
			}
		}
		for _, q := range h.reach {
			for e := range h.eligible(q) {
				if most = most.Plus(e.hold.usage[at]); !h.wanted[at].Exceeds(most) {
					return false
				}
			}
		}
		return true
	})
}

func (h *hunt) everybody() (all []victim) {
	for _, q := range h.reach {
		all = append(all, h.candidates(q)...)
	}
	return all
}

// mayStop reports whether enough are taken. A judge's answer is dear, so it is asked for only when their number
// has doubled, and once more by stopsAtLast. trim gives back those that this takes in excess.
func (h *hunt) mayStop(hasRoom func() bool) bool {
	switch {
	case len(h.taken) < h.askAt || !hasRoom():
		return false
	case h.suffice == nil:
		return true
	}
	h.askAt = 2 * len(h.taken)
	return h.suffice(h.taken)
}

// stopsAtLast is mayStop for when there is nobody left to take.
func (h *hunt) stopsAtLast(hasRoom func() bool) bool {
	isDue := h.askAt > 0 && h.askAt != 2*len(h.taken)
	h.askAt = 0
	return isDue && h.mayStop(hasRoom)
}

// candidates is the eligible Workloads of a queue, first to go first.
func (h *hunt) candidates(q *clusterQueue) (found []victim) {
	for e := range h.eligible(q) {
		found = append(found, victim{entry: e, from: q})
	}
	slices.SortFunc(found, h.compare)
	return found
}

func outranks(preemptor, holder *entry, policy kueue.PreemptionPolicy) bool {
	if policy == kueue.PreemptionPolicyLowerOrNewerEqualPriority && preemptor.priority == holder.priority {
		return preemptor.queuedAt.Before(holder.queuedAt)
	}
	return policy == kueue.PreemptionPolicyAny || preemptor.priority > holder.priority
}

// compare puts first those that are going anyway, then those of other queues, of the LocalQueue that has
// consumed more, of lower priority, and that have run for less long.
func (h *hunt) compare(a, b victim) int {
	own := h.preemptor.queue
	if h.isStranger {
		own = nil
	}
	order := cmp.Or(trueFirst(a.hold.evicted, b.hold.evicted), trueFirst(a.from != own, b.from != own))
	if order == 0 && a.from == b.from && a.from.policy.byConsumption {
		order = cmp.Compare(b.hold.local.consumed.score, a.hold.local.consumed.score)
	}
	if order = cmp.Or(order, cmp.Compare(a.priority, b.priority), b.hold.since.Compare(a.hold.since)); order != 0 {
		return order
	}
	return compareEntries(b.entry, a.entry)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return +1
	}
}

func (h *hunt) take(v victim) {
	v.from.node.charge(v.hold.usage, -1)
	h.taken = append(h.taken, v)
}

// restore puts the tree back as it was, and returns those that were taken.
func (h *hunt) restore() []victim {
	taken := h.taken
	chargeVictims(taken, +1)
	h.taken, h.askAt = nil, 0
	return taken
}

// trim gives back the victims without which there is still room, last chosen first, and returns them.
func (h *hunt) trim(hasRoom func() bool) (spared []victim) {
	if h.suffice != nil {
		return h.trimByHalves(0, len(h.taken), func() bool { return hasRoom() && h.suffice(h.taken) })
	}
	for i := len(h.taken) - 2; i >= 0; i-- {
		one := h.taken[i : i+1]
		if chargeVictims(one, +1); hasRoom() {
			spared = append(spared, one[0])
			h.taken = slices.Delete(h.taken, i, i+1)
		} else {
			chargeVictims(one, -1)
		}
	}
	return spared
}

// trimByHalves comes to the same as going one by one. It asks less often where most were taken in vain, as on
// nodes that they did not free.
func (h *hunt) trimByHalves(from, to int, hasRoom func() bool) (spared []victim) {
	part := slices.Clone(h.taken[from:to])
	h.taken = slices.Delete(h.taken, from, to)
	if chargeVictims(part, +1); len(h.taken) > 0 && hasRoom() {
		return part
	}
	chargeVictims(part, -1)
	if h.taken = slices.Insert(h.taken, from, part...); len(part) == 1 {
		return nil
	}
	middle := (from + to) / 2
	spared = h.trimByHalves(middle, to, hasRoom)
	return append(spared, h.trimByHalves(from, middle, hasRoom)...)
}
