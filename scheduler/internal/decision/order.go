package decision

import (
	"cmp"
	"iter"
	"slices"
)

// inTurn yields a round's heads in the order of their turns. Shares move with usage, so each is found only after
// the turn before it.
func (r *round) inTurn(heads []*head) iter.Seq[*head] {
	switch {
	case len(heads) < 2 || !slices.ContainsFunc(heads, (*head).isViable):
		return slices.Values(heads)
	case r.settings.FairSharing == nil:
		slices.SortFunc(heads, func(a, b *head) int {
			return cmp.Or(cmp.Compare(a.borrowing, b.borrowing), compareEntries(a.entry, b.entry))
		})
		return slices.Values(heads)
	}
	return func(yield func(*head) bool) {
		tournament := bracket[*head, bid]{bidFor: bidFor, compare: (*bid).compare}
		tournament.play(heads, func(h *head) *clusterQueue { return h.queue })
		for viable := 0; ; tournament.advance(false) {
			// The order matters while someone can still be admitted or told who keeps it out.
			for viable < len(heads) && (heads[viable].hadTurn || !heads[viable].isViable()) {
				viable++
			}
			if viable == len(heads) {
				break
			}
			h, _ := tournament.winner()
			charges := len(r.claims) + len(r.writes)
			if h.hadTurn = true; !yield(h) {
				return
			}
			if charges != len(r.claims)+len(r.writes) && !slices.ContainsFunc(heads, r.mayCharge) {
				break
			}
		}
		for _, h := range heads {
			if !h.hadTurn && !yield(h) {
				return
			}
		}
	}
}

// mayCharge reports whether a head's turn could yet take quota or lay claim to it. If none can, all orders come to the same.
func (r *round) mayCharge(h *head) bool {
	switch {
	case h.hadTurn:
		return false
	case h.grade == fits:
		return len(r.victims) > 0 || h.postings.fit()
	default:
		return h.isViable() || h.laysClaim()
	}
}

// bid is how a child of a cohort would stand if one of its heads were admitted.
type bid struct {
	entry *entry
	// borrows is about the head's own request only.
	borrows bool
	share   share
}

func (b *bid) compare(other *bid) int {
	if b.borrows != other.borrows {
		return trueFirst(!b.borrows, !other.borrows)
	}
	if order := b.share.compare(other.share); order != 0 {
		return order
	}
	return compareEntries(b.entry, other.entry)
}

func bidFor(child *node, h *head) (b bid, stays bool) {
	h.postings.charge(+1)
	b = bid{entry: h.entry, share: child.share()}
	for _, p := range h.postings {
		a := p.account
		for a.node != child {
			a = a.parent
		}
		b.borrows = b.borrows || a.borrows()
	}
	h.postings.charge(-1)
	return b, true
}
