package decision

import (
	"cmp"
	"container/heap"

	"k8s.io/apimachinery/pkg/util/sets"
)

// line is the Workloads that wait in an active ClusterQueue. Each is either ready to be tried or parked.
type line struct {
	ready ranking
	// parked holds those that were refused, by shape, until room appears in the queue's tree.
	parked      map[string]*crowd
	parkedCount int
	// newcomers joined since the queue last came to rest. blockedHead was its head then.
	newcomers   sets.Set[*entry]
	blockedHead *entry
}

// crowd is parked Workloads that share one refusal.
type crowd struct {
	shape   string
	members ranking
	// scout, unless nil, is the first of the crowd. It is ready, and if it leaves the line the next takes its place.
	scout *entry
	// reason is the latest refusal.
	reason *reason
}

func newLine() line { return line{parked: map[string]*crowd{}, newcomers: sets.New[*entry]()} }

func (l *line) head() *entry {
	if len(l.ready) == 0 {
		return nil
	}
	return l.ready[0]
}

func (l *line) add(e *entry) {
	heap.Push(&l.ready, e)
	l.newcomers.Insert(e)
}

func (l *line) remove(e *entry) {
	l.newcomers.Delete(e)
	if l.blockedHead == e {
		l.blockedHead = nil
	}
	c := e.crowd
	e.crowd = nil
	switch {
	case c == nil:
		heap.Remove(&l.ready, e.index)
		return
	case c.scout == e:
		heap.Remove(&l.ready, e.index)
		l.sendScout(c)
	default:
		heap.Remove(&c.members, e.index)
		l.parkedCount--
	}
	if c.scout == nil && len(c.members) == 0 {
		delete(l.parked, c.shape)
	}
}

// park sets a ready Workload aside, and with it the rest of its shape that were parked before.
func (l *line) park(e *entry) *crowd {
	c := e.crowd
	if c == nil {
		shape := e.demand.shape()
		if l.parked[shape] == nil {
			l.parked[shape] = &crowd{shape: shape}
		}
		c = l.parked[shape]
		l.join(c, e)
	}
	if c.scout != nil {
		l.join(c, c.scout)
		c.scout = nil
	}
	return c
}

func (l *line) join(c *crowd, e *entry) {
	heap.Remove(&l.ready, e.index)
	heap.Push(&c.members, e)
	e.crowd = c
	l.parkedCount++
	l.newcomers.Delete(e)
}

func (l *line) sendScout(c *crowd) {
	if c.scout = nil; len(c.members) > 0 {
		c.scout = heap.Pop(&c.members).(*entry)
		heap.Push(&l.ready, c.scout)
		l.parkedCount--
	}
}

// wakeScouts has one parked Workload of each shape tried again.
func (l *line) wakeScouts() {
	for _, c := range l.parked {
		if c.scout == nil {
			l.sendScout(c)
		}
	}
}

// wakeAll has every parked Workload tried again.
func (l *line) wakeAll() {
	for _, c := range l.parked {
		if c.scout != nil {
			c.scout.crowd = nil
		}
		for _, e := range c.members {
			e.crowd = nil
			heap.Push(&l.ready, e)
		}
	}
	clear(l.parked)
	l.parkedCount = 0
}

// compareEntries puts higher priority first, and then the earlier arrival.
func compareEntries(a, b *entry) int {
	if order := cmp.Or(cmp.Compare(b.priority, a.priority), a.queuedAt.Compare(b.queuedAt)); order != 0 {
		return order
	}
	return cmp.Compare(a.object.UID, b.object.UID)
}

// ranking is a heap in the order of compareEntries. An entry is in at most one.
type ranking []*entry

func (r *ranking) Len() int           { return len(*r) }
func (r *ranking) Less(i, j int) bool { return compareEntries((*r)[i], (*r)[j]) < 0 }

func (r *ranking) Swap(i, j int) {
	entries := *r
	entries[i], entries[j] = entries[j], entries[i]
	entries[i].index, entries[j].index = i, j
}

func (r *ranking) Push(item any) {
	e := item.(*entry)
	e.index = len(*r)
	*r = append(*r, e)
}

func (r *ranking) Pop() any {
	last := len(*r) - 1
	e := (*r)[last]
	(*r)[last], *r = nil, (*r)[:last]
	return e
}
