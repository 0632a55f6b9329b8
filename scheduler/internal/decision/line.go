package decision

import (
	"cmp"
	"container/heap"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
)

// line is the Workloads that wait in an active ClusterQueue. Each is either ready to be tried or parked.
type line struct {
	// ready has a lane for each LocalQueue where their consumption decides the order, and else one for nil.
	// The lane for nil stays when it is empty.
	ready      []lane
	readyCount int
	// parked holds those that were refused, by shape, until what they wait for changes.
	parked      map[string]*crowd
	parkedCount int
	// sticky is the Workload that last chose victims. yielders are parked for their preemptors' sake alone.
	sticky   *entry
	yielders []*entry
	// newcomers joined since the queue last came to rest. blockedHead was its head then.
	newcomers   sets.Set[*entry]
	blockedHead *entry
	// headWait is what the judges had against the last head. A head that is not parked needs a cycle when that changes.
	headWait *wait
	// headPrecedents are for a StrictFIFO head that asks for headDemand.
	headDemand     *demand
	headPrecedents precedents
}

type lane struct {
	local   *localQueue
	entries ranking
}

// crowd is parked Workloads that share one refusal.
type crowd struct {
	shape string
	// first is kept out of the heap, because each release of quota in the tree has it tried.
	first  *entry
	others ranking
	// scouts says that the first is ready, and that if it leaves the line the next takes its place.
	scouts bool
	// reason is the latest refusal. wait is nil if that was for want of quota alone.
	reason *reason
	wait   *wait
	// inOrder says that the refusal is only the first member's, and that the others may not pass that one.
	inOrder    bool
	precedents precedents
}

func newLine() line {
	return line{parked: map[string]*crowd{}, newcomers: sets.New[*entry]()}
}

// isIdle says that a cycle has nothing to do in the line, unless it wakes it.
func (l *line) isIdle() bool { return l.readyCount == 0 && l.yielders == nil && l.blockedHead == nil }

func (l *line) head() (first *entry) {
	if l.readyCount == 0 {
		return nil
	}
	for _, lane := range l.ready {
		if e := lane.entries[0]; first == nil || e.queue.compareTurns(e, first) < 0 {
			first = e
		}
	}
	return first
}

func (e *entry) lane() *localQueue {
	if e.queue.policy.byConsumption {
		return e.local
	}
	return nil
}

func (l *line) laneOf(e *entry) int {
	local := e.lane()
	return slices.IndexFunc(l.ready, func(other lane) bool { return other.local == local })
}

func (l *line) pushReady(e *entry) {
	i := l.laneOf(e)
	if i < 0 {
		i, l.ready = len(l.ready), append(l.ready, lane{local: e.lane()})
	}
	heap.Push(&l.ready[i].entries, e)
	l.readyCount++
}

func (l *line) removeReady(e *entry) {
	i := l.laneOf(e)
	if heap.Remove(&l.ready[i].entries, e.index); len(l.ready[i].entries) == 0 && e.lane() != nil {
		l.ready = slices.Delete(l.ready, i, i+1)
	}
	l.readyCount--
}

func (l *line) add(e *entry) {
	l.pushReady(e)
	l.newcomers.Insert(e)
}

// requeue makes a Workload ready, wherever in the line it is.
func (l *line) requeue(e *entry, sticky bool) {
	l.remove(e)
	if e.sticky = sticky; sticky {
		l.sticky = e
	}
	l.add(e)
}

// stick puts a Workload ahead of every priority, until it leaves or another takes its place.
func (l *line) stick(e *entry) {
	if e.sticky {
		return
	}
	if former := l.sticky; former != nil {
		parked := former.crowd != nil && !former.isScout() && former.crowd.wait == nil
		if l.requeue(former, false); parked {
			l.park(former)
		}
	}
	l.requeue(e, true)
}

func (l *line) remove(e *entry) {
	l.newcomers.Delete(e)
	if l.blockedHead == e {
		l.blockedHead = nil
	}
	if l.sticky == e {
		// The flag orders the heap, so it goes last.
		defer func() { l.sticky, e.sticky = nil, false }()
	}
	c := e.crowd
	e.crowd = nil
	if c == nil || c.first == e && c.scouts {
		l.removeReady(e)
	} else {
		l.parkedCount--
	}
	switch {
	case c == nil:
	case c.first != e:
		heap.Remove(&c.others, e.index)
	case len(c.others) == 0:
		delete(l.parked, c.shape)
	default:
		if c.first = heap.Pop(&c.others).(*entry); c.scouts || c.inOrder {
			l.sendScout(c)
		}
	}
}

func (e *entry) isScout() bool { return e.crowd != nil && e.crowd.scouts && e.crowd.first == e }

// park sets a ready Workload aside, and with it the rest of its shape that were parked before.
func (l *line) park(e *entry) *crowd {
	if e.crowd != nil {
		return l.parkAs(e, e.crowd.shape)
	}
	return l.parkAs(e, e.shape())
}

func (l *line) parkAs(e *entry, shape string) *crowd {
	if e.crowd != nil && e.crowd.shape != shape {
		l.requeue(e, e.sticky)
	}
	c := e.crowd
	if c == nil {
		if l.parked[shape] == nil {
			l.parked[shape] = &crowd{shape: shape}
		}
		c = l.parked[shape]
	}
	if c.scouts {
		l.withdraw(c.first)
		c.scouts = false
	}
	if e.crowd == nil {
		l.join(c, e)
	}
	return c
}

// shape is equal for two Workloads of a line if one refusal holds for both.
func (e *entry) shape() string {
	if e.sticky || e.preemptor != nil {
		return string(e.object.UID)
	}
	shape := e.demand.shape()
	if e.queue.policy.preempts() {
		// Of those with one priority, the first has all the candidates that the others have.
		shape += "\n" + strconv.Itoa(int(e.priority))
	}
	if lane := e.lane(); lane != nil {
		shape += "\n" + lane.name.String()
	}
	return shape
}

// withdraw has a ready Workload count as parked.
func (l *line) withdraw(e *entry) {
	l.removeReady(e)
	l.parkedCount++
	l.newcomers.Delete(e)
}

// join is for a crowd that does not scout.
func (l *line) join(c *crowd, e *entry) {
	l.withdraw(e)
	if e.crowd = c; c.first == nil || compareInLane(e, c.first) < 0 {
		c.first, e = e, c.first
	}
	if e != nil {
		heap.Push(&c.others, e)
	}
}

func (c *crowd) members() []*entry { return append([]*entry{c.first}, c.others...) }

func (l *line) sendScout(c *crowd) {
	c.scouts = true
	l.pushReady(c.first)
	if l.parkedCount--; c.inOrder {
		l.newcomers.Insert(c.first)
	}
}

// wakeScouts has one of each shape of the Workloads that wait for quota tried again.
func (l *line) wakeScouts() {
	for _, c := range l.parked {
		if !c.scouts && c.wait.isForQuota() {
			l.sendScout(c)
		}
	}
}

// wakeAll has every Workload that waits for quota tried again.
func (l *line) wakeAll() {
	for shape, c := range l.parked {
		if !c.wait.isForQuota() {
			continue
		}
		delete(l.parked, shape)
		for _, e := range c.members() {
			if !e.isScout() {
				l.pushReady(e)
				l.parkedCount--
			}
			e.crowd = nil
		}
	}
}

// forgetWaits has the next wake reach those that wait for a judge, too.
func (l *line) forgetWaits() {
	for _, c := range l.parked {
		c.wait = nil
	}
}

// wakeYielders has them tried again: any change in the tree may have ended their preemptors' need.
func (l *line) wakeYielders() {
	for _, e := range l.yielders {
		if e.queue != nil && &e.queue.line == l && e.crowd != nil {
			l.requeue(e, e.sticky)
		}
	}
	l.yielders = nil
}

// compareTurns is the order of a queue's Workloads.
func (q *clusterQueue) compareTurns(a, b *entry) int {
	if q.policy.byConsumption && a.local.consumed.score != b.local.consumed.score {
		return cmp.Compare(a.local.consumed.score, b.local.consumed.score)
	}
	return compareInLane(a, b)
}

func compareInLane(a, b *entry) int {
	if a.sticky != b.sticky {
		return trueFirst(a.sticky, b.sticky)
	}
	return compareEntries(a, b)
}

// compareEntries puts higher priority first, and then the earlier arrival.
func compareEntries(a, b *entry) int {
	if order := cmp.Or(cmp.Compare(b.priority, a.priority), a.queuedAt.Compare(b.queuedAt)); order != 0 {
		return order
	}
	return cmp.Compare(a.object.UID, b.object.UID)
}

// ranking is a heap in the order of compareInLane. An entry is in at most one.
type ranking []*entry

func (r *ranking) Len() int           { return len(*r) }
func (r *ranking) Less(i, j int) bool { return compareInLane((*r)[i], (*r)[j]) < 0 }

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
