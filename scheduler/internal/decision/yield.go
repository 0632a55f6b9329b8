package decision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// claimDuration is how long after its eviction a victim leaves alone what its preemptor needs. In Kueue
// it can take the quota back while slower victims are still stopping, and is then evicted again.
const claimDuration = 10 * time.Minute

func (s *State) link(victim, preemptor *entry, evictedAt time.Time) {
	s.forgive(victim)
	if preemptor.victims == nil {
		preemptor.victims = sets.New[*entry]()
	}
	preemptor.victims.Insert(victim)
	victim.preemptor, victim.claimEnds = preemptor, evictedAt.Add(claimDuration)
	s.yielding.Insert(victim)
}

// forgive ends the claim against a Workload, if there is one.
func (s *State) forgive(victim *entry) {
	s.unlinked.Delete(victim)
	if victim.preemptor == nil {
		return
	}
	victim.preemptor.victims.Delete(victim)
	if q := victim.preemptor.queue; q != nil && q.line.headWait != nil {
		s.stir(q, wakeNone)
	}
	victim.preemptor = nil
	if s.yielding.Delete(victim); victim.queue != nil {
		s.stir(victim.queue, wakeNone)
	}
}

// followClaims ends the claims that a Workload's new version has outlived, and counts its preemption.
func (s *State) followClaims(e *entry, old *kueue.Workload, waits bool) {
	if !waits {
		for victim := range e.victims {
			s.forgive(victim)
		}
	}
	switch {
	case e.object == nil:
	case !workload.Is(e.object, kueue.WorkloadPreempted):
		// An owner may drop the condition as it releases. That loses the record, but not the claim.
		if s.unlinked.Delete(e); !waits {
			s.forgive(e)
		}
	case old == nil:
		s.unlinked.Insert(e)
	case !workload.Is(old, kueue.WorkloadPreempted) && e.home() != nil && e.home().tree != nil:
		e.home().tree.evictions[e]++
	}
}

// updateClaims finds the claims that were stored before a restart, and ends those whose time is up.
func (s *State) updateClaims(now time.Time) {
	if len(s.unlinked) > 0 {
		s.restoreClaims()
	}
	for victim := range s.yielding {
		if !victim.claimEnds.After(now) {
			s.forgive(victim)
		}
	}
}

// claimantOf returns the choice of the Workload that preempted a head, if that still stands in line and can be made room for.
func (c *cycle) claimantOf(h *head, heads []*head, shared *lineups) *head {
	p := h.preemptor
	if p == nil || p.queue == nil || p.queue.tree != c.tree || !h.isViable() {
		return nil
	}
	var claimant *head
	if i := slices.IndexFunc(heads, func(other *head) bool { return other.entry == p }); i >= 0 {
		claimant = heads[i]
	} else {
		claimant = &head{entry: p, assignment: c.assignHead(p, nil, shared)}
	}
	if !claimant.isViable() {
		return nil
	}
	return claimant
}

// crowdsOut reports whether a head would take quota that the Workload that preempted it needs.
func (r *round) crowdsOut(h *head) bool {
	p := h.claimant
	switch {
	case p == nil || p.queue == nil:
		return false
	case p.wait != nil:
		// What it needs is not quota, and only its judges could tell how much of that there is to spare.
		return true
	case p.charged:
		return false
	case p.onNodes != nil && !r.fitBeside(h, p):
		return true
	}
	leaving := slices.Concat(r.victims, h.assignment.victims)
	for _, v := range p.assignment.victims {
		if !includes(leaving, v) {
			leaving = append(leaving, v)
		}
	}
	chargeVictims(leaving, -1)
	defer chargeVictims(leaving, +1)
	if !p.queue.node.fits(p.usage) {
		return false
	}
	h.queue.node.charge(h.usage, +1)
	defer h.queue.node.charge(h.usage, -1)
	return !p.queue.node.fits(p.usage)
}

// yield keeps a head waiting for its preemptor. If that is no head itself it may be long, so this one
// lets those behind it pass where its queue allows that, or where the preemptor is among them.
func (r *round) yield(h *head) (progress bool) {
	r.skip(h, &reason{cause: yieldsToPreemptor, subject: string(h.claimant.object.UID)})
	if h.claimant.inRound || h.queue.policy.strict && h.claimant.queue != h.queue {
		return false
	}
	l := &h.queue.line
	l.requeue(h.entry, h.sticky) // It leaves the crowd that it may have been the scout of.
	l.park(h.entry)
	l.yielders = append(l.yielders, h.entry)
	return true
}

func (c *cycle) wakeYielders() {
	for _, q := range c.busy {
		q.line.wakeYielders()
	}
}
