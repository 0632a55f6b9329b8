package decision

import (
	"cmp"
	"math"
	"math/big"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
)

// unitWeight is a weight of 1. Weights are counted in billionths, the finest that a quantity has.
const unitWeight = 1_000_000_000

func weightOf(sharing *kueue.FairSharing) int64 {
	if sharing == nil || sharing.Weight == nil {
		return unitWeight
	}
	return sharing.Weight.ScaledValue(resource.Nano)
}

// share is a node's dominant-resource share: the largest part that it borrows of what its parent could
// offer of any resource, divided by its weight. It is kept as a fraction, because two queues whose shares
// round to the same number can evict each other for ever. The zero value is the share of one that borrows nothing.
type share struct {
	borrowed, offered amount.Amount
	weight            int64
}

func (n *node) share() (dominant share) {
	if n.parent == nil {
		return share{}
	}
	// Spare quota in one flavor does not make up for borrowing in another.
	type loan struct {
		first *account
		size  amount.Amount
	}
	loans := make([]loan, 0, 4)
	for _, a := range n.opened {
		if !a.borrows() {
			continue
		}
		i := slices.IndexFunc(loans, func(l loan) bool { return l.first.resource == a.resource })
		if i < 0 {
			i, loans = len(loans), append(loans, loan{first: a})
		}
		loans[i].size = loans[i].size.Plus(a.used.Minus(a.quota))
	}
	for _, l := range loans {
		a := l.first
		if a.offered == (amount.Amount{}) {
			a.offered = n.parent.offer(a.resource)
		}
		if s := (share{borrowed: l.size, offered: a.offered, weight: n.weight}); s.offered != (amount.Amount{}) && s.compare(dominant) > 0 {
			dominant = s
		}
	}
	return dominant
}

// offer is all of a resource that a cohort's children could get through it, in any flavor.
func (n *node) offer(name corev1.ResourceName) amount.Amount {
	if n.offers == nil {
		n.offers = map[corev1.ResourceName]amount.Amount{}
		for at := range n.root().accounts {
			n.offers[at.resource] = n.offers[at.resource].Plus(n.account(at).capacity())
		}
	}
	return n.offers[name]
}

// perMille is the share as Kueue reports it.
func (s share) perMille() float64 {
	if s == (share{}) {
		return 0
	}
	return s.borrowed.Float() * 1000 / s.offered.Float() / (float64(s.weight) / unitWeight)
}

// toAPI rounds up, so that 0 means that nothing is borrowed.
func (s share) toAPI() *kueue.FairSharingStatus {
	if rounded := math.Ceil(s.perMille()); rounded < math.MaxInt64 {
		return &kueue.FairSharingStatus{WeightedShare: int64(rounded)}
	}
	return &kueue.FairSharingStatus{WeightedShare: math.MaxInt64}
}

// compare is exact. A borrower of weight 0 is above all others, and two of those compare as equals in weight.
func (s share) compare(other share) int {
	// Siblings mostly differ in what they borrow alone.
	if s.offered == other.offered && s.weight == other.weight || s == (share{}) || other == (share{}) {
		return trueFirst(other.borrowed.Exceeds(s.borrowed), s.borrowed.Exceeds(other.borrowed))
	}
	if s.weight == 0 && other.weight == 0 {
		s.weight, other.weight = unitWeight, unitWeight
	}
	const clearly = 1 + 1e-9
	if a, b := s.perMille(), other.perMille(); a > b*clearly || b > a*clearly {
		return cmp.Compare(a, b)
	}
	cross := func(a, b share) *big.Int {
		product := a.borrowed.Big()
		return product.Mul(product, b.offered.Big()).Mul(product, big.NewInt(b.weight))
	}
	return cross(s, other).Cmp(cross(other, s))
}
