package decision

import (
	"maps"
	"slices"
	"time"
)

// maxSearches bounds how often one Workload resumes its flavor search in a cycle. Searches of several
// pod sets can wrap around out of step and never end together, which in Kueue blocks the queue.
const maxSearches = 256

// smallBacklog is how many parked Workloads a tree tries one by one after a wake, as Kueue does. Each
// takes a round, which can decide a race between two queues. Above it, one is tried for all of its shape.
const smallBacklog = 64

// maxPasses bounds how often trees that share nodes wake each other in one decision. The rest waits for the next.
const maxPasses = 8

// Decide admits and preempts all that it can, and returns the writes to make, in order. The quota of
// an admission is taken from now on. It also repeats failed writes whose time has come.
func (s *State) Decide(now time.Time) []*Write {
	s.rebuild()
	if !s.started {
		s.started = true
		s.restoreEvictions()
	}
	s.sample(now)
	s.updateClaims(now)
	s.nodes.startOrStop()
	s.nodes.reviewNominations()
	s.wakeVetoed()
	writes := s.runStirred(now, s.retryDue(now))
	for pass := 1; s.nodes.reviewNominations() && pass < maxPasses; pass++ {
		s.wakeVetoed()
		writes = s.runStirred(now, writes)
	}
	return writes
}

// runStirred takes the trees that need it to rest, and appends their writes.
func (s *State) runStirred(now time.Time, writes []*Write) []*Write {
	wakes := map[*tree]wake{}
	for q, w := range s.stirred {
		if q.tree != nil {
			wakes[q.tree] = max(wakes[q.tree], w)
		}
	}
	clear(s.stirred)
	blocks := s.settings.WaitForPodsReady != nil && *s.settings.WaitForPodsReady.BlockAdmission
	run := func(t *tree, w wake, mayAdmit func() bool) (rested bool) {
		c := cycle{State: s, tree: t, now: now, mayAdmit: mayAdmit, searches: map[*entry]search{}}
		rested = c.run(w)
		writes = append(writes, c.writes...)
		return rested
	}
	trees := slices.SortedFunc(maps.Keys(wakes), func(a, b *tree) int { return compareQueues(a.queues[0], b.queues[0]) })
	s.preemptorsFirst(trees)
	for _, t := range trees {
		run(t, wakes[t], func() bool { return !blocks })
	}
	// With blockAdmission all trees share one turn, so each first finds out who would take it.
	for rested := true; rested && s.unready == 0 && s.firstGated() != nil; {
		rested = run(s.firstGated().tree, wakeNone, func() bool { return s.unready == 0 })
	}
	return writes
}

// firstGated returns the gated queue whose head is first by priority and age, or nil.
func (s *State) firstGated() (first *clusterQueue) {
	for q := range s.gated {
		if q.line.head() == nil {
			s.gated.Delete(q)
		} else if first == nil || compareEntries(q.line.head(), first.line.head()) < 0 {
			first = q
		}
	}
	return first
}

// NextDue is when Decide has something to do without further input, or zero if it never has.
func (s *State) NextDue() time.Time {
	next := s.nextSample
	consider := func(at time.Time) {
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	for _, r := range s.retries {
		consider(r.at)
	}
	for e := range s.yielding {
		consider(e.claimEnds)
	}
	return next
}

// cycle takes one tree to rest.
type cycle struct {
	*State
	tree *tree
	// busy has at least those of the tree's queues whose lines are not idle, in order.
	busy     []*clusterQueue
	now      time.Time
	mayAdmit func() bool
	searches map[*entry]search
	writes   []*Write
}

// search is a refused Workload's way through the flavors that it had passed over. With several pod sets
// or resource groups, an early flavor that fits one of them can leave no room for the rest.
type search struct {
	from  positions
	count int
	// first is the refusal when all flavors were open.
	first *reason
	// wait gathers what the judges had against any of them.
	wait *wait
}

// run follows Kueue, where Workloads that are not parked get the first go at the quota of one that finished.
// But a newcomer must not get ahead of those parked in its own queue, so such a queue wakes at once.
func (c *cycle) run(w wake) (rested bool) {
	wakeLine := (*line).wakeScouts
	if w != wakeNone && len(c.tree.queues) > 1 && c.tree.hasSmallBacklog() {
		wakeLine = (*line).wakeAll
	}
	for _, q := range c.tree.queues {
		if w == wakeNow || w == wakeLater && len(q.line.newcomers) > 0 {
			wakeLine(&q.line)
		}
		if q.skippedPreemptions = 0; !q.line.isIdle() {
			c.busy = append(c.busy, q)
		}
	}
	c.wakeYielders()
	if w == wakeNow {
		w = wakeNone
	}
	rested = c.runRounds()
	if rested && w == wakeLater {
		c.busy = slices.Clone(c.tree.queues)
		for _, q := range c.busy {
			wakeLine(&q.line)
		}
		rested, w = c.runRounds(), wakeNone
	}
	if !rested {
		// The write that is in the way stirs the tree when it settles, but would forget the wake.
		c.stir(c.tree.queues[0], w)
		return false
	}
	for _, q := range c.busy {
		c.explainLine(q)
	}
	maps.DeleteFunc(c.stirred, func(q *clusterQueue, _ wake) bool { return q.tree == c.tree })
	return true
}

func (t *tree) hasSmallBacklog() bool {
	parked := 0
	for _, q := range t.queues {
		if parked += q.line.parkedCount; parked > smallBacklog {
			return false
		}
	}
	return true
}

// runRounds repeats the round until it changes nothing. It gives up, and returns false, if a head has a
// write in flight: its admission would conflict with that, and admitting others would cost it its turn.
func (c *cycle) runRounds() (rested bool) {
	// No head outlasts its round, so all rounds use the same memory.
	room, heads := make([]head, len(c.busy)), make([]*head, 0, len(c.busy))
	for ; ; heads = heads[:0] {
		c.busy = slices.DeleteFunc(c.busy, func(q *clusterQueue) bool { return q.line.isIdle() })
		for i, q := range c.busy {
			if e := c.nextHead(q); e != nil && e.write != nil {
				return false
			} else if e != nil {
				room[i] = head{entry: e}
				heads = append(heads, &room[i])
			}
		}
		if len(heads) == 0 || !c.round(heads) {
			return true
		}
	}
}

// refuse deals with a head that does not fit, and reports whether the next round can differ for it.
func (c *cycle) refuse(h *head) (progress bool) {
	if failure := h.wait.failure(); failure != nil {
		c.postpone(h.entry, &reason{cause: pluginFailed, subject: failure.by.name() + ": " + failure.Reason}, c.now)
		return true
	}
	s := c.searches[h.entry]
	if s.from == nil {
		s.first = h.assignment.reason
	}
	wait := h.wait
	if s.count > 0 {
		wait = wait.or(s.wait)
	}
	if s.count < maxSearches {
		s.wait = wait
	}
	if s.count++; h.untried != nil && s.count < maxSearches {
		s.from = h.untried
		c.searches[h.entry] = s
		return true
	}
	// A StrictFIFO head stays for every round. From here on it tries only its first choice.
	s.from, s.count = nil, maxSearches
	c.setReason(h.entry, s.first)
	c.setHeadWait(h.queue, wait)
	if h.queue.policy.strict && !wait.stepsAside() {
		c.searches[h.entry] = s
		return false
	}
	delete(c.searches, h.entry)
	crowd := h.queue.line.parkFor(h.entry, wait)
	if crowd.inOrder {
		return true
	}
	if !s.first.sameCause(crowd.reason) {
		for _, e := range crowd.members() {
			c.setReason(e, s.first)
		}
	}
	crowd.reason = s.first
	return true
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
