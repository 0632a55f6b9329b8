package decision

import (
	"container/heap"
	"slices"
)

// bracket is a tournament along a quota tree. Each child of a cohort puts forward the winner below it, and the
// lowest bid goes up. Only the way of the last winner is played again, so usage must not change anywhere else.
type bracket[Entrant, Bid any] struct {
	// bidFor is a node's bid on behalf of an entrant at or below it. If it returns false, all of those drop out.
	bidFor  func(*node, Entrant) (Bid, bool)
	compare func(a, b *Bid) int
	// final has the root as its only side.
	final   side[Entrant, Bid]
	cohorts map[*node]*side[Entrant, Bid]
}

// side is a node that has entrants at or below it.
type side[Entrant, Bid any] struct {
	bracket *bracket[Entrant, Bid]
	node    *node
	winner  Entrant
	bid     Bid
	// below is a heap.
	below []*side[Entrant, Bid]
}

// play starts the tournament, with at most one entrant for each queue of a tree.
func (b *bracket[Entrant, Bid]) play(entrants []Entrant, queueOf func(Entrant) *clusterQueue) {
	b.final.bracket = b
	b.cohorts = map[*node]*side[Entrant, Bid]{nil: &b.final}
	queues := make([]side[Entrant, Bid], len(entrants))
	for i, entrant := range entrants {
		queues[i] = side[Entrant, Bid]{node: queueOf(entrant).node, winner: entrant}
		b.attach(&queues[i])
	}
	b.playBelow(&b.final)
}

func (b *bracket[Entrant, Bid]) attach(s *side[Entrant, Bid]) {
	above := b.cohorts[s.node.parent]
	if above == nil {
		above = &side[Entrant, Bid]{bracket: b, node: s.node.parent}
		b.cohorts[above.node] = above
		b.attach(above)
	}
	above.below = append(above.below, s)
}

func (b *bracket[Entrant, Bid]) playBelow(above *side[Entrant, Bid]) {
	above.below = slices.DeleteFunc(above.below, func(s *side[Entrant, Bid]) bool {
		if s.node.queue == nil {
			b.playBelow(s)
		}
		return !b.rebid(s)
	})
	heap.Init(above)
}

// rebid reports whether the side stays.
func (b *bracket[Entrant, Bid]) rebid(s *side[Entrant, Bid]) (stays bool) {
	if s.node.queue == nil {
		if len(s.below) == 0 {
			return false
		}
		s.winner = s.below[0].winner
	}
	s.bid, stays = b.bidFor(s.node, s.winner)
	return stays
}

// winner returns false when no entrant is left.
func (b *bracket[Entrant, Bid]) winner() (winner Entrant, found bool) {
	if len(b.final.below) == 0 {
		return winner, false
	}
	return b.final.below[0].winner, true
}

// advance finds the next winner, after the last has either left or changed.
func (b *bracket[Entrant, Bid]) advance(winnerStays bool) { b.advanceBelow(&b.final, winnerStays) }

func (b *bracket[Entrant, Bid]) advanceBelow(above *side[Entrant, Bid], winnerStays bool) {
	first := above.below[0]
	isCohort := first.node.queue == nil
	if isCohort {
		b.advanceBelow(first, winnerStays)
	}
	if (isCohort || winnerStays) && b.rebid(first) {
		heap.Fix(above, 0)
	} else {
		heap.Pop(above)
	}
}

func (s *side[Entrant, Bid]) Len() int      { return len(s.below) }
func (s *side[Entrant, Bid]) Swap(i, j int) { s.below[i], s.below[j] = s.below[j], s.below[i] }
func (s *side[Entrant, Bid]) Push(item any) { s.below = append(s.below, item.(*side[Entrant, Bid])) }

func (s *side[Entrant, Bid]) Less(i, j int) bool {
	return s.bracket.compare(&s.below[i].bid, &s.below[j].bid) < 0
}

func (s *side[Entrant, Bid]) Pop() any {
	last := s.below[len(s.below)-1]
	s.below = s.below[:len(s.below)-1]
	return last
}
