package decision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"sluice.dev/sluice/internal/amount"
)

// maxSearches bounds how often one Workload resumes its flavor search in a cycle. Searches of several
// pod sets can wrap around out of step and never end together, which in Kueue blocks the queue.
const maxSearches = 256

// smallBacklog is how many parked Workloads a tree tries one by one after a wake, as Kueue does. Each
// takes a round, which can decide a race between two queues. Above it, one is tried for all of its shape.
const smallBacklog = 64

// Decide admits all that can be admitted, and returns the writes to make, in order. Their quota is
// taken from now on. It also repeats failed writes whose time has come.
func (s *State) Decide(now time.Time) []*Write {
	s.rebuild()
	writes := s.retryDue(now)

	room := map[*tree]bool{}
	for q, freed := range s.stirred {
		if q.tree != nil {
			room[q.tree] = room[q.tree] || freed
		}
	}
	clear(s.stirred)
	for _, t := range slices.SortedFunc(maps.Keys(room), func(a, b *tree) int { return cmp.Compare(a.queues[0].name, b.queues[0].name) }) {
		c := cycle{State: s, tree: t, now: now, searches: map[*entry]*search{}}
		c.run(room[t])
		writes = append(writes, c.writes...)
	}
	return writes
}

// cycle takes one tree to rest.
type cycle struct {
	*State
	tree     *tree
	now      time.Time
	searches map[*entry]*search
	writes   []*Write
}

// search is a refused Workload's way through the flavors that it had passed over. With several pod sets
// or resource groups, an early flavor that fits one of them can leave no room for the rest.
type search struct {
	from  positions
	count int
	// first is the refusal when all flavors were open.
	first *reason
}

// head is a queue's candidate in one round, with the choice that it keeps for that round.
type head struct {
	*entry
	*assignment
}

// run follows Kueue, where Workloads that are not parked get the first go at freed quota. But a newcomer
// must not get ahead of those parked in its own queue, so such a queue wakes at once.
func (c *cycle) run(room bool) {
	wake := (*line).wakeScouts
	if room {
		if len(c.tree.queues) > 1 && c.tree.parkedCount() <= smallBacklog {
			wake = (*line).wakeAll
		}
		for _, q := range c.tree.queues {
			if q.isStrict() {
				q.line.wakeAll() // It has parked ones only if its strategy was changed.
			} else if len(q.line.newcomers) > 0 {
				wake(&q.line)
			}
		}
	}
	rested := c.runRounds()
	if rested && room {
		for _, q := range c.tree.queues {
			wake(&q.line)
		}
		rested = c.runRounds()
	}
	if !rested {
		// The write that is in the way stirs the tree when it settles, but would forget the room.
		c.stir(c.tree.queues[0], room)
		return
	}
	for _, q := range c.tree.queues {
		c.explainLine(q)
		delete(c.stirred, q)
	}
}

func (t *tree) parkedCount() (count int) {
	for _, q := range t.queues {
		count += q.line.parkedCount
	}
	return count
}

// runRounds repeats the round until it changes nothing. It gives up, and returns false, if a head has a
// write in flight: its admission would conflict with that, and admitting others would cost it its turn.
func (c *cycle) runRounds() (rested bool) {
	queues := slices.Clone(c.tree.queues)
	for {
		queues = slices.DeleteFunc(queues, func(q *clusterQueue) bool { return q.line.head() == nil })
		if slices.ContainsFunc(queues, func(q *clusterQueue) bool { return q.line.head().write != nil }) {
			return false
		}
		if !c.round(queues) {
			return true
		}
	}
}

// round is Kueue's scheduling cycle. Each queue's head chooses its flavors against the usage at the
// start, and then they go in turn: those that borrow least first, then by priority and age.
func (c *cycle) round(queues []*clusterQueue) (progress bool) {
	heads := make([]head, len(queues))
	for i, q := range queues {
		heads[i] = c.nominate(q.line.head())
	}
	slices.SortFunc(heads, func(a, b head) int {
		return cmp.Or(cmp.Compare(a.borrowing, b.borrowing), compareEntries(a.entry, b.entry))
	})

	var claims []claim
	for _, h := range heads {
		switch q := h.queue; {
		case h.grade != fits:
			if h.grade == entitled {
				claims = append(claims, claim{queue: q, usage: claimOf(q.node, h.assignment)})
				q.node.charge(claims[len(claims)-1].usage, +1)
			}
			progress = c.refuse(h) || progress
		case q.node.fits(h.usage):
			c.writes = append(c.writes, c.admit(h.entry, h.assignment, c.now))
			progress = true
		default:
			// It lost to an earlier head, and chooses afresh in the next round. That is the last only if
			// a claim, and not an admission, was in its way.
			if search := c.searches[h.entry]; search != nil {
				search.from = nil
			}
			if len(claims) > 0 {
				c.setReason(h.entry, &reason{cause: quotaClaimed, subject: string(claimant(claims, h.usage).name)})
			}
		}
	}
	for _, claim := range claims {
		claim.queue.node.charge(claim.usage, -1)
	}
	return progress
}

func (c *cycle) nominate(e *entry) head {
	if e.demand.flaw != "" {
		return head{e, &assignment{}}
	}
	var from positions
	if search := c.searches[e]; search != nil {
		from = search.from
	}
	return head{e, c.assign(e.queue, e.demand, from)}
}

// refuse deals with a head that does not fit, and reports whether the next round can differ for it.
func (c *cycle) refuse(h head) (progress bool) {
	s := c.searches[h.entry]
	if s == nil {
		s = new(search)
		c.searches[h.entry] = s
	}
	if s.from == nil {
		s.first = &reason{cause: noFlavor, refusals: h.refusals}
		if h.demand.flaw != "" {
			s.first = &reason{cause: flawedRequests, subject: h.demand.flaw}
		}
	}
	if s.count++; h.untried != nil && s.count < maxSearches {
		s.from = h.untried
		return true
	}
	// A StrictFIFO head stays for every round. From here on it tries only its first choice.
	s.from, s.count = nil, maxSearches
	c.setReason(h.entry, s.first)
	if h.queue.isStrict() {
		return false
	}
	delete(c.searches, h.entry)
	crowd := h.queue.line.park(h.entry)
	if !s.first.sameCause(crowd.reason) {
		crowd.reason = s.first
		for _, e := range crowd.members {
			c.setReason(e, s.first)
		}
	}
	return true
}

// claim is quota that an entitled head keeps from the heads after it, so that borrowers cannot starve it.
type claim struct {
	queue *clusterQueue
	usage usage
}

// claimOf caps the request at the queue's unused nominal quota, or at its borrowing limit if it borrows.
func claimOf(n *node, a *assignment) usage {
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

// claimant is the first queue that claims some of what is wanted.
func claimant(claims []claim, wanted usage) *clusterQueue {
	for _, c := range claims {
		for at := range wanted {
			if c.usage[at].Exceeds(amount.Amount{}) {
				return c.queue
			}
		}
	}
	return claims[0].queue
}

// explainLine gives a reason to the Workloads that a queue at rest did not get to.
func (c *cycle) explainLine(q *clusterQueue) {
	l := &q.line
	if former := l.blockedHead; former != nil && former.crowd == nil {
		l.newcomers.Insert(former)
	}
	l.blockedHead = l.head()
	l.newcomers.Delete(l.blockedHead)
	if len(l.newcomers) == 0 {
		return
	}
	behind := &reason{cause: behindHead, subject: string(q.name)}
	for _, e := range slices.SortedFunc(maps.Keys(l.newcomers), compareEntries) {
		c.setReason(e, behind)
	}
	clear(l.newcomers)
}
