package pipeline

import (
	"cmp"
	"container/heap"
	"hash/fnv"

	"k8s.io/apimachinery/pkg/types"
)

type party struct {
	name          string
	weight, seats int32
}

// apportion is Webster's method: each next seat goes to the party with the highest weight/(2*seats+1). Ties go to
// the one with fewer seats, and then by name, in a direction that depends on the UID. Some weight must be positive.
func apportion(seats int32, parties []party, uid types.UID) []party {
	var weights uint64
	for _, p := range parties {
		weights += uint64(p.weight)
	}
	// Rounding each party's part of half a seat less apiece hands out the strongest claims, and never too many. So few
	// seats are left to go one by one, however many there are.
	if sure := int64(seats) - int64(len(parties)+1)/2; sure > 0 {
		for i := range parties {
			parties[i].seats = int32((2*uint64(sure)*uint64(parties[i].weight) + weights - 1) / (2 * weights))
			seats -= parties[i].seats
		}
	}
	hash := fnv.New32a()
	hash.Write([]byte(uid))
	next := &claims{parties: parties, isDescending: hash.Sum32()%2 == 1}
	heap.Init(next)
	for range seats {
		parties[0].seats++
		heap.Fix(next, 0)
	}
	return parties
}

// claims is a heap with the strongest claim to the next seat on top. Nothing joins or leaves it.
type claims struct {
	heap.Interface
	parties      []party
	isDescending bool
}

func (c *claims) Len() int      { return len(c.parties) }
func (c *claims) Swap(i, j int) { c.parties[i], c.parties[j] = c.parties[j], c.parties[i] }

func (c *claims) Less(i, j int) bool {
	a, b := &c.parties[i], &c.parties[j]
	if order := cmp.Or(cmp.Compare(int64(b.weight)*(2*int64(a.seats)+1), int64(a.weight)*(2*int64(b.seats)+1)), cmp.Compare(a.seats, b.seats)); order != 0 {
		return order < 0
	}
	return (a.name < b.name) != c.isDescending
}
