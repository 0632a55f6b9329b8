package decision

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// lineup is the candidates of a whole tree for a preemptor from none of its queues, richest first. The heads of a round
// share one, so that each hunt with fair sharing looks only at the queues that it gets to. It does not change once made.
type lineup struct {
	ceiling int64
	short   []slot

	candidates pool
	// holds is what they have in all.
	holds usage
	// below has each cohort's children that borrow for some candidate.
	below map[*node][]contender
}

// contender is a child of a cohort, and the richest queue at or below it.
type contender struct {
	node  *node
	queue *clusterQueue
	wealth
}

// wealth is how a child of a cohort stands, and the next candidate of the richest queue at or below it.
type wealth struct {
	share    share
	isCohort bool
	next     victim
}

func wealthOf(n *node, next victim) wealth {
	return wealth{share: n.share(), isCohort: n.queue == nil, next: next}
}

func (h *hunt) compareWealth(a, b *wealth) int {
	// A cohort wins a tie, because there may be a richer queue in it.
	if order := cmp.Or(b.share.compare(a.share), trueFirst(a.isCohort, b.isCohort)); order != 0 {
		return order
	}
	return h.compare(a.next, b.next)
}

// lineups are those of one round.
type lineups []*lineup

func (all *lineups) of(h *hunt) *lineup {
	ceiling := ceilingOf(h.preemptor, h.preemptor.queue.policy.reclaim)
	for _, l := range *all {
		if l.ceiling == ceiling && slices.Equal(l.short, h.short) {
			return l
		}
	}
	l := &lineup{ceiling: ceiling, short: h.short, candidates: pool{}, holds: usage{}, below: map[*node][]contender{}}
	l.add(h.home().root(), &hunt{preemptor: h.preemptor, short: h.short, isStranger: true})
	*all = append((*all)[:len(*all)%maxExposures], l)
	return l
}

// add returns the richest queue at or below a node, or nil.
func (l *lineup) add(n *node, stranger *hunt) *clusterQueue {
	if n.queue != nil {
		candidates := stranger.candidates(n.queue)
		if candidates == nil {
			return nil
		}
		l.candidates[n.queue] = candidates
		for _, v := range candidates {
			l.holds.add(v.hold.usage, +1)
		}
		return n.queue
	}
	var children []contender
	for _, child := range n.children {
		if q := l.add(child, stranger); q != nil && child.borrows() {
			children = append(children, contender{child, q, wealthOf(child, l.candidates[q][0])})
		}
	}
	if children == nil {
		return nil
	}
	slices.SortFunc(children, func(a, b contender) int { return stranger.compareWealth(&a.wealth, &b.wealth) })
	l.below[n] = children
	return children[0].queue
}

// descent is one pass of a hunt through its pool and its lineup.
type descent struct {
	*hunt
	left pool
	// opened has the nodes at or above a queue for which the lineup does not speak.
	opened sets.Set[*node]
	// rest has the children of opened cohorts that may not be opened yet.
	rest map[*node][]contender
	// sparesPoorer leaves out those that are poorer than the preemptor's side. Every strategy protects them.
	sparesPoorer bool
}

// richestFirst follows the highest share down from the root to a queue that has candidates left, again and again. It
// passes only through nodes that borrow, or that lead to the preemptor. The caller changes only the queue that it got last.
// The lineup's queues are added to left as their turns come near.
func (h *hunt) richestFirst(left pool, sparesPoorer bool) iter.Seq[*clusterQueue] {
	return func(yield func(*clusterQueue) bool) {
		d := descent{hunt: h, left: left, opened: sets.New[*node](), rest: map[*node][]contender{}, sparesPoorer: sparesPoorer}
		entrants := slices.Collect(maps.Keys(left))
		for _, q := range entrants {
			d.open(q)
		}
		var tournament *bracket[*clusterQueue, wealth]
		for {
			if more := d.bringForward(); more == nil && tournament != nil {
				tournament.advance(true)
			} else {
				entrants = append(slices.DeleteFunc(entrants, func(q *clusterQueue) bool { return len(left[q]) == 0 }), more...)
				tournament = &bracket[*clusterQueue, wealth]{bidFor: d.bidFor, compare: h.compareWealth}
				tournament.play(entrants, func(q *clusterQueue) *clusterQueue { return q })
			}
			q, found := tournament.winner()
			if !found || !yield(q) {
				return
			}
			d.open(q)
		}
	}
}

func (d *descent) bidFor(n *node, q *clusterQueue) (w wealth, stays bool) {
	if len(d.left[q]) == 0 || !n.borrows() && !n.contains(d.home()) {
		return w, false
	}
	return wealthOf(n, d.left[q][0]), true
}

func (d *descent) open(q *clusterQueue) {
	for n := q.node; d.lineup != nil && n != nil && !d.opened.Has(n); n = n.parent {
		if d.opened.Insert(n); d.lineup.below[n] != nil {
			d.rest[n] = d.lineup.below[n]
		}
	}
}

// bringForward has the richest child of each opened cohort take part, and returns the queues that this adds.
func (d *descent) bringForward() (added []*clusterQueue) {
	for cohort, children := range d.rest {
		i := slices.IndexFunc(children, func(c contender) bool { return !d.opened.Has(c.node) })
		if i < 0 {
			delete(d.rest, cohort)
			continue
		}
		d.rest[cohort] = children[i:]
		c := children[i]
		if _, takesPart := d.left[c.queue]; takesPart || d.sparesPoorer && cohort.contains(d.home()) && c.share.compare(d.shareAgainst(c.queue)) < 0 {
			continue
		}
		d.left[c.queue], added = d.lineup.candidates[c.queue], append(added, c.queue)
	}
	return added
}
