package decision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
)

// slot is what a quota is set on.
type slot struct {
	flavor   kueue.ResourceFlavorReference
	resource corev1.ResourceName
}

type usage map[slot]amount.Amount

// add adds or subtracts another usage, and keeps no zeros.
func (u usage) add(other usage, sign int) {
	for s, a := range other {
		if u[s] = u[s].Plus(signed(a, sign)); u[s] == (amount.Amount{}) {
			delete(u, s)
		}
	}
}

func (u usage) byResource() map[corev1.ResourceName]amount.Amount {
	sums := map[corev1.ResourceName]amount.Amount{}
	for at, size := range u {
		sums[at.resource] = sums[at.resource].Plus(size)
	}
	return sums
}

func signed(a amount.Amount, sign int) amount.Amount {
	if sign < 0 {
		return amount.Amount{}.Minus(a)
	}
	return a
}

// node is a ClusterQueue or a cohort in a quota tree.
type node struct {
	name   string
	parent *node
	// A cohort's node has children, sorted by name, and a queue's has the queue.
	children []*node
	queue    *clusterQueue
	// height is 0 for a queue, and one more than its highest child's for a cohort.
	height   int
	weight   int64
	accounts map[slot]*account
	// opened has the same accounts, and is quicker to go through.
	opened   []*account
	holdings holdings
	// offers is filled in by offer.
	offers map[corev1.ResourceName]amount.Amount
}

// account is a node's quota and usage of one slot.
//
// A node keeps back for itself what it does not lend. The parent sees only the rest of its quota, and
// only the usage beyond what it kept.
type account struct {
	node   *node
	parent *account
	// quota is the node's nominal quota and what its children lend to it.
	quota amount.Amount
	kept  amount.Amount
	used  amount.Amount
	// A limit that is nil is no limit.
	borrowingLimit, lendingLimit *amount.Amount
	// offered, unless zero, is the parent node's offer of the resource.
	offered   amount.Amount
	resource  corev1.ResourceName
	children  []*account
	exposures []exposure
}

func newNode(name string, parent *node, groups []kueue.ResourceGroup, sharing *kueue.FairSharing) *node {
	n := &node{name: name, parent: parent, weight: weightOf(sharing), accounts: map[slot]*account{}}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				a := n.account(slot{flavor.Name, quota.Name})
				a.quota = *amountOf(quota.Name, &quota.NominalQuota)
				a.borrowingLimit, a.lendingLimit = amountOf(quota.Name, quota.BorrowingLimit), amountOf(quota.Name, quota.LendingLimit)
			}
		}
	}
	return n
}

// amountOf caps a quantity that is too large to count.
func amountOf(name corev1.ResourceName, quantity *resource.Quantity) *amount.Amount {
	if quantity == nil {
		return nil
	}
	units, _ := amount.Units(name, *quantity)
	return new(amount.Of(units))
}

// account opens one without quota if need be: a reservation is charged even where its quota was removed.
func (n *node) account(s slot) *account {
	a := n.accounts[s]
	if a == nil {
		a = &account{node: n, resource: s.resource}
		if n.parent != nil {
			a.parent = n.parent.account(s)
			a.parent.children = append(a.parent.children, a)
		}
		n.accounts[s], n.opened = a, append(n.opened, a)
	}
	return a
}

// lendToParent completes a node. Call it after that of its children, and before any charge to the tree.
func (n *node) lendToParent() {
	if n.parent == nil {
		return
	}
	n.parent.children = append(n.parent.children, n)
	n.parent.height = max(n.parent.height, n.height+1)
	for _, a := range n.opened {
		if a.lendingLimit != nil {
			a.kept = a.quota.Over(*a.lendingLimit)
		}
		a.parent.quota = a.parent.quota.Plus(a.quota.Minus(a.kept))
	}
}

func (n *node) charge(u usage, sign int) {
	for s, size := range u {
		n.account(s).charge(signed(size, sign))
	}
}

func (a *account) charge(delta amount.Amount) {
	for ; a != nil && delta != (amount.Amount{}); a = a.parent {
		before := a.used.Over(a.kept)
		a.used = a.used.Plus(delta)
		delta = a.used.Over(a.kept).Minus(before)
	}
}

func (n *node) fits(u usage) bool {
	for s, size := range u {
		if size.Exceeds(n.account(s).available()) {
			return false
		}
	}
	return true
}

func (a *account) borrows() bool { return a.used.Exceeds(a.quota) }

func (n *node) borrows() bool { return slices.ContainsFunc(n.opened, (*account).borrows) }

func (n *node) borrowsAny(slots []slot) bool {
	return slices.ContainsFunc(slots, func(at slot) bool { return n.account(at).borrows() })
}

// available is how much more the node can use now.
func (a *account) available() amount.Amount { return a.headroom().Over(amount.Amount{}) }

// headroom is negative where a quota was lowered below its usage.
func (a *account) headroom() amount.Amount {
	if a.parent == nil {
		return a.quota.Minus(a.used)
	}
	room := a.kept.Over(a.used).Plus(a.parent.headroom())
	if a.borrowingLimit != nil {
		room = amount.Min(room, a.quota.Plus(*a.borrowingLimit).Minus(a.used))
	}
	return room
}

// capacity is how much the node could use if nothing else ran in its tree.
func (a *account) capacity() amount.Amount {
	if a.parent == nil {
		return a.quota
	}
	capacity := a.kept.Plus(a.parent.capacity())
	if a.borrowingLimit != nil {
		capacity = amount.Min(capacity, a.quota.Plus(*a.borrowingLimit))
	}
	return capacity
}

// lender is the lowest account, from this one up, whose own quota has room for more. Failing that it is the root.
// Its height is the level at which the request borrows.
func (a *account) lender(more amount.Amount) *account {
	for a.parent != nil && a.used.Plus(more).Exceeds(a.quota) {
		a, more = a.parent, more.Minus(a.kept.Over(a.used))
	}
	return a
}

// covers reports whether a node's own quota has room for a request.
func (n *node) covers(u usage) bool {
	for at, size := range u {
		if a := n.account(at); a.used.Plus(size).Exceeds(a.quota) {
			return false
		}
	}
	return true
}

// beyondKept is the part of a request that the node's parent would see.
func (n *node) beyondKept(u usage) usage {
	rest := make(usage, len(u))
	for at, size := range u {
		a := n.account(at)
		rest[at] = size.Over(a.kept.Over(a.used))
	}
	return rest
}
