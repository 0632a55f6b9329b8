package decision

import (
	"cmp"
	"slices"

	"sluice.dev/sluice/internal/amount"
)

// order sorts a round's heads by their turns.
func (c *cycle) order(heads []*head) {
	switch {
	case len(heads) < 2 || !slices.ContainsFunc(heads, (*head).isViable):
	case c.settings.FairSharing == nil:
		slices.SortFunc(heads, func(a, b *head) int {
			return cmp.Or(cmp.Compare(a.borrowing, b.borrowing), compareEntries(a.entry, b.entry))
		})
	default:
		byNode := make(map[*node]*head, len(heads))
		for _, h := range heads {
			byNode[h.queue.node] = h
		}
		copy(heads, tournament(heads[0].queue.node.root(), byNode))
	}
}

// bid is how a child of a cohort would stand if one of its heads were admitted.
type bid struct {
	entry *entry
	// borrows is about the head's own request only.
	borrows bool
	share   share
}

func (b bid) compare(other bid) int {
	if order := cmp.Or(trueFirst(!b.borrows, !other.borrows), b.share.compare(other.share)); order != 0 {
		return order
	}
	return compareEntries(b.entry, other.entry)
}

func bidFor(child *node, h *head) bid {
	h.queue.node.charge(h.usage, +1)
	defer h.queue.node.charge(h.usage, -1)
	b := bid{entry: h.entry, share: child.share()}
	for at, size := range h.usage {
		b.borrows = b.borrows || size != amount.Amount{} && child.account(at).borrows()
	}
	return b
}

// tournament orders the heads below a node with fair sharing: each child puts forward its first, and the lowest bid goes.
func tournament(n *node, heads map[*node]*head) []*head {
	if h := heads[n]; h != nil {
		return []*head{h}
	}
	type contender struct {
		head *head
		bid  bid
	}
	var all []contender
	for _, child := range n.children {
		// A head cannot go before those ahead of it in its own child, so it has the highest bid up to its own.
		var highest bid
		for i, h := range tournament(child, heads) {
			if b := bidFor(child, h); i == 0 || b.compare(highest) > 0 {
				highest = b
			}
			all = append(all, contender{h, highest})
		}
	}
	slices.SortStableFunc(all, func(a, b contender) int { return a.bid.compare(b.bid) })
	ordered := make([]*head, len(all))
	for i, c := range all {
		ordered[i] = c.head
	}
	return ordered
}
