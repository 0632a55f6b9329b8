package decision

import (
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
)

// head is a queue's candidate in one round, with the choice that it keeps for that round.
type head struct {
	*entry
	*assignment
	// claimant is the head, or would-be head, of the Workload that preempted it, while that one's claim holds.
	claimant *head
	// inRound is false for a claimant that is not its queue's head. charged says that its usage is on the tree.
	inRound, charged bool
	hadTurn          bool
}

// laysClaim is for a head that is not viable. A queue that can always take its quota back need not keep it free.
func (h *head) laysClaim() bool {
	return h.grade != noFit && h.queue.policy.reclaim != kueue.PreemptionPolicyAny
}

// round is Kueue's scheduling cycle. Each head chooses its flavors and victims against the usage at the
// start, and then they go in turn.
type round struct {
	*cycle
	// claims are charged to the tree until the round ends. The victims of its preemptors still are.
	claims  []claim
	victims []victim
	// admitted says that the judges may no longer hold what they did at the start.
	admitted bool
	// nominees are the preemptors that count on room on nodes.
	nominees []*head
}

// claim is quota that a head keeps from the heads after it, so that they cannot starve it.
type claim struct {
	queue *clusterQueue
	usage usage
}

// round reports whether the next one can come out differently.
func (c *cycle) round(heads []*head) (progress bool) {
	c.changed.Tried = true
	var shared lineups
	for _, h := range heads {
		h.assignment, h.inRound = c.assignHead(h.entry, c.searches[h.entry].from, &shared), true
		c.gated.Delete(h.queue)
		c.setHeadWait(h.queue, h.wait)
	}
	for _, h := range heads {
		h.claimant = c.claimantOf(h, heads, &shared)
	}

	r, writes := round{cycle: c}, len(c.writes)
	for h := range r.inTurn(heads) {
		progress = r.turn(h) || progress
	}
	r.chargeClaims(-1)
	c.nodes.nominate(heads, r.nominees)
	// A head with a viable choice starts again from the first flavor, but only if something has changed.
	// Otherwise two that are out of step would keep each other searching.
	for _, h := range heads {
		if h.isViable() && len(c.writes) > writes {
			delete(c.searches, h.entry)
		}
	}
	return progress
}

func (r *round) turn(h *head) (progress bool) {
	switch q := h.queue; {
	case !h.isViable():
		if h.laysClaim() {
			r.lay(q, entitlement(q.node, h.assignment))
		}
		return r.refuse(h)
	case slices.ContainsFunc(h.assignment.victims, func(v victim) bool { return includes(r.victims, v) }):
		r.skip(h, &reason{cause: victimsTaken})
	case !r.hasRoom(h):
		r.skip(h, r.claimedBy(h.usage))
	case r.admitted && !r.stillPasses(h):
		r.skip(h, nil)
	case !r.fitBeside(h, r.nominees...):
		r.skip(h, &reason{cause: nodesClaimed, subject: string(r.nominees[0].queue.name)})
	case r.crowdsOut(h):
		return r.yield(h)
	case h.grade != fits:
		h.charged, r.victims = true, append(r.victims, h.assignment.victims...)
		if r.lay(q, h.usage); h.onNodes != nil {
			r.nominees = append(r.nominees, h)
		}
		return r.preempt(h)
	case !r.mayAdmit():
		h.charged = true
		r.lay(q, h.usage)
		r.gated.Insert(q)
		r.setReason(h.entry, &reason{cause: podsNotReady})
	default:
		if refused := r.reserve(h); refused != nil {
			h.assignment, refused.reason = refused, reasonOf(h.entry, refused)
			return r.refuse(h)
		}
		// The admission is stored with parts of the choice, which no other Workload may share.
		if known := h.precedents(); known != nil {
			known.fitting = nil
		}
		r.writes, r.admitted = append(r.writes, r.admit(h.entry, h.assignment, r.now)), true
		if len(r.yielding) > 0 {
			r.wakeYielders()
		}
		return true
	}
	return false
}

func includes(victims []victim, v victim) bool {
	return slices.ContainsFunc(victims, func(other victim) bool { return other.entry == v.entry })
}

// hasRoom looks ahead to when the round's victims have gone and its preemptors run. One that is to be
// admitted must also fit until then, which Kueue does not ask.
func (r *round) hasRoom(h *head) bool {
	leaving := slices.Concat(r.victims, h.assignment.victims)
	chargeVictims(leaving, -1)
	later := h.postings.fit()
	chargeVictims(leaving, +1)
	if !later || h.grade != fits || len(leaving) == 0 {
		return later
	}
	r.chargeClaims(-1)
	defer r.chargeClaims(+1)
	return h.postings.fit()
}

// skip is for a head that lost to an earlier one. It stays the head.
func (r *round) skip(h *head, why *reason) {
	if h.grade != fits {
		h.queue.skippedPreemptions++
	}
	if why != nil {
		r.setReason(h.entry, why)
	}
}

func (r *round) lay(q *clusterQueue, u usage) {
	r.claims = append(r.claims, claim{queue: q, usage: u})
	q.node.charge(u, +1)
}

func (r *round) chargeClaims(sign int) {
	for _, c := range r.claims {
		c.queue.node.charge(c.usage, sign)
	}
}

// entitlement caps a request at the queue's unused nominal quota, or at its borrowing limit if it borrows.
func entitlement(n *node, a *assignment) usage {
	claimed := usage{}
	for at, size := range a.usage {
		switch account := n.account(at); {
		case a.borrowing == 0:
			size = amount.Min(size, account.quota.Over(account.used))
		case account.borrowingLimit != nil:
			size = amount.Min(size, account.quota.Plus(*account.borrowingLimit).Over(account.used))
		}
		claimed[at] = size
	}
	return claimed
}

// claimedBy names the first queue that claims some of what is wanted. It is nil if none does.
func (r *round) claimedBy(wanted usage) *reason {
	for _, c := range r.claims {
		for at := range wanted {
			if c.usage[at].Exceeds(amount.Amount{}) {
				return &reason{cause: quotaClaimed, subject: string(c.queue.name)}
			}
		}
	}
	return nil
}
