package decision

import (
	"slices"

	"sluice.dev/sluice/scheduler/plugin"
)

// wait is what would have to change for a Workload that judges refused. Nil stands for quota alone.
type wait struct {
	vetoes []*veto
	// quota says that room in the queue's tree could help too.
	quota bool
}

func (w *wait) isForQuota() bool { return w == nil || w.quota }

// or joins what two steps of a search have found.
func (w *wait) or(next *wait) *wait {
	if w == nil && next == nil {
		return nil
	}
	both := &wait{quota: w.isForQuota() || next.isForQuota()}
	for _, part := range []*wait{w, next} {
		if part != nil {
			both.vetoes = append(both.vetoes, part.vetoes...)
		}
	}
	return both
}

func (w *wait) find(matches func(*veto) bool) *veto {
	if w == nil {
		return nil
	}
	if i := slices.IndexFunc(w.vetoes, matches); i >= 0 {
		return w.vetoes[i]
	}
	return nil
}

func (w *wait) failure() *veto { return w.find(func(v *veto) bool { return v.Code == plugin.Error }) }

func (w *wait) stepsAside() bool { return w.find(func(v *veto) bool { return v.StepsAside }) != nil }

func (w *wait) mayEnd() bool { return w.find(func(v *veto) bool { return v.by.mayLift(v) }) != nil }

// parkFor parks a refused head with those that must wait as long as it does.
func (l *line) parkFor(e *entry, w *wait) (c *crowd) {
	switch {
	case w == nil:
		c = l.park(e)
	case e.queue.policy.strict:
		c = l.parkAs(e, namespaceShape(e))
		c.inOrder = true
	case w.find(func(v *veto) bool { return !v.Shared }) != nil:
		c = l.parkAs(e, string(e.object.UID))
	default:
		c = l.parkAs(e, e.shape()+namespaceShape(e)+e.demand.podShape())
	}
	c.wait = w
	return c
}

func namespaceShape(e *entry) string { return "\nnamespace " + e.object.Namespace + "\n" }

// nextHead passes over the Workloads of a StrictFIFO queue that are behind one of their namespace that has stepped aside.
func (c *cycle) nextHead(q *clusterQueue) *entry {
	for l := &q.line; ; {
		e := l.head()
		if e == nil || !q.policy.strict || len(l.parked) == 0 || e.crowd != nil {
			return e
		}
		aside := l.parked[namespaceShape(e)]
		if aside == nil || aside.scouts || compareInLane(e, aside.first) < 0 {
			return e
		}
		l.join(aside, e)
		c.setReason(e, &reason{cause: behindNeighbour, subject: string(q.name)})
	}
}

func (s *State) setHeadWait(q *clusterQueue, w *wait) {
	if q.line.headWait = w; w != nil {
		s.vetoed.Insert(q)
	}
}

// wakeVetoed has those tried again whom the judges' news could help.
func (s *State) wakeVetoed() {
	if !s.hasNews {
		return
	}
	s.hasNews = false
	s.nodes.takeNews()
	for q := range s.vetoed {
		l := &q.line
		if l.head() == nil {
			l.headWait = nil
		}
		waits, woken := l.headWait != nil, l.headWait.mayEnd()
		for _, c := range l.parked {
			if waits = waits || c.wait != nil; !c.scouts && c.wait.mayEnd() {
				l.sendScout(c)
				woken = true
			}
		}
		if woken {
			s.stir(q, wakeNone)
		} else if !waits {
			s.vetoed.Delete(q)
		}
	}
	for _, j := range s.judges {
		j.forgetNews()
	}
}
