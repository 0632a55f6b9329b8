package decision

import (
	"cmp"
	"iter"
	"slices"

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
	// suffice, unless nil, is the judges' word on whether some victims make room.
	suffice func([]victim) bool
	taken   []victim
}

// victims returns those whose eviction would make room for a waiting Workload, or nil.
func (s *State) victims(preemptor *entry, wanted usage, short []slot, suffice func([]victim) bool) []victim {
	h := &hunt{preemptor: preemptor, wanted: usage{}, short: short, suffice: suffice}
	h.wanted.add(wanted, +1)
	if h.isHopeless() || suffice != nil && !suffice(h.everybody()) {
		return nil
	}
	if fair := s.settings.FairSharing; fair != nil {
		return h.byShare(fair.PreemptionStrategies)
	}
	return h.byPriority()
}

func (h *hunt) home() *node { return h.preemptor.queue.node }

// eligible yields the Workloads of a queue that the preemptor may evict and that hold some of what is short.
func (h *hunt) eligible(q *clusterQueue) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		own := h.preemptor.queue
		policy := own.policy.withinQueue
		if q != own {
			policy = own.policy.reclaim
		}
		if policy == kueue.PreemptionPolicyNever || q != own && (!q.isActive() || !q.node.borrowsAny(h.short)) {
			return
		}
		for e := range q.holders {
			if outranks(h.preemptor, e, policy) && e.hold.holdsAny(h.short) && !isSpared(e, q.tree) && !yield(e) {
				return
			}
		}
	}
}

func isSpared(e *entry, t *tree) bool {
	return !e.hold.evicted && (e.setAside != nil || t.evictions[e] >= maxEvictions)
}

// isHopeless saves most of the searches of a backlog: all the candidates together hold too little.
func (h *hunt) isHopeless() bool {
	return slices.ContainsFunc(h.short, func(at slot) bool {
		most := h.home().account(at).available()
		for _, q := range h.preemptor.queue.reach() {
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
	for _, q := range h.preemptor.queue.reach() {
		all = append(all, h.candidates(q)...)
	}
	return all
}

func (h *hunt) satisfiesJudges() bool { return h.suffice == nil || h.suffice(h.taken) }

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
	h.taken = nil
	return taken
}

// trim gives back the victims without which there is still room, last chosen first, and returns them.
func (h *hunt) trim(hasRoom func() bool) (spared []victim) {
	for i := len(h.taken) - 2; i >= 0; i-- {
		v := h.taken[i]
		h.taken = slices.Delete(h.taken, i, i+1)
		if v.from.node.charge(v.hold.usage, +1); hasRoom() {
			spared = append(spared, v)
		} else {
			v.from.node.charge(v.hold.usage, -1)
			h.taken = slices.Insert(h.taken, i, v)
		}
	}
	return spared
}
