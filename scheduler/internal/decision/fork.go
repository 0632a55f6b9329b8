package decision

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/twin"
)

// Fork is a copy of a State, for questions that change it. The two share only what never changes, so each may be
// used by a goroutine of its own. A Fork answers one question.
type Fork struct {
	state *State
	now   time.Time
	// tenants is nil if no plugin keeps tenant quotas.
	tenants Tenants
	loan    loan
	Inquiry

	// decided has the admissions and preemptions since it was made. leaving may have holders whose owners are to stop them.
	decided []*Write
	leaving []*entry
}

// Fork takes time in proportion to the Workloads, nodes and Pods.
//
// Plugins from outside cannot be copied, and may be called by one goroutine only. So the fork hands each call to
// onOwner, which must have the State's owner make it, and wait for that. If it gives up instead, the answer is void.
func (s *State) Fork(onOwner func(call func())) *Fork {
	return (&Fork{state: s, loan: loan{onOwner: onOwner, live: s.shelves}}).fork()
}

func (f *Fork) fork() *Fork {
	c := &copier{
		fork:    &Fork{state: new(*f.state), now: f.now, loan: f.loan, Inquiry: f.Inquiry},
		entries: make(twin.Map[entry], len(f.state.workloads)), crowds: twin.Map[crowd]{}, waits: twin.Map[wait]{}, writes: twin.Map[Write]{},
		queues: twin.Map[clusterQueue]{}, locals: twin.Map[localQueue]{}, cohorts: twin.Map[cohort]{},
		trees: twin.Map[tree]{}, nodes: twin.Map[node]{}, accounts: twin.Map[account]{}, refusals: twin.Map[nodefit.Refusal]{}, judges: map[judge]judge{},
	}
	c.separate(c.fork.state)
	c.fork.leaving = twin.Slice(f.leaving, c.entry)
	return c.fork
}

// copier has a method for each record that changes. TestForkSharesNothingThatChanges finds a field that it misses.
type copier struct {
	fork     *Fork
	entries  twin.Map[entry]
	crowds   twin.Map[crowd]
	waits    twin.Map[wait]
	writes   twin.Map[Write]
	queues   twin.Map[clusterQueue]
	locals   twin.Map[localQueue]
	cohorts  twin.Map[cohort]
	trees    twin.Map[tree]
	nodes    twin.Map[node]
	accounts twin.Map[account]
	refusals twin.Map[nodefit.Refusal]
	judges   map[judge]judge
}

func (c *copier) separate(s *State) {
	s.shelves = twin.Values(s.shelves, c.shelf)
	c.fork.loan.forked = s.shelves
	if s.judges = twin.Slice(s.judges, c.judge); s.nodes != nil {
		s.nodes = c.judge(s.nodes).(*nodeJudge)
	}
	s.namespaces, s.flavors, s.checks = maps.Clone(s.namespaces), maps.Clone(s.flavors), maps.Clone(s.checks)
	s.limitRanges, s.runtimeClasses = twin.Values(s.limitRanges, maps.Clone), maps.Clone(s.runtimeClasses)
	s.cohorts, s.clusterQueues, s.localQueues = twin.Values(s.cohorts, c.cohort), twin.Values(s.clusterQueues, c.queue), twin.Values(s.localQueues, c.local)
	s.workloads = twin.Values(s.workloads, c.entry)

	s.editedCohorts, s.editedQueues, s.stirred = twin.Set(s.editedCohorts, c.cohort), twin.Set(s.editedQueues, c.queue), twin.Keys(s.stirred, c.queue)
	s.gated, s.vetoed = twin.Set(s.gated, c.queue), twin.Set(s.vetoed, c.queue)
	s.yielding, s.unlinked = twin.Set(s.yielding, c.entry), twin.Set(s.unlinked, c.entry)
	s.retries = twin.Slice(s.retries, func(r retry) retry { return retry{at: r.at, entry: c.entry(r.entry), write: c.write(r.write)} })
	// A fork writes no conditions, and nobody waits for its reports.
	s.unexplained, s.changed = nil, newChanged()
}

func (c *copier) entry(e *entry) *entry {
	return c.entries.Of(e, func(e *entry) {
		if e.hold != nil {
			e.hold = new(*e.hold)
			e.hold.cluster, e.hold.local = c.queue(e.hold.cluster), c.local(e.hold.local)
		}
		e.write, e.local, e.queue, e.crowd = c.write(e.write), c.local(e.local), c.queue(e.queue), c.crowd(e.crowd)
		e.preemptor, e.victims = c.entry(e.preemptor), twin.Set(e.victims, c.entry)
	})
}

func (c *copier) write(w *Write) *Write {
	return c.writes.Of(w, func(w *Write) { w.entry, w.judges = c.entry(w.entry), twin.Slice(w.judges, c.judge) })
}

func (c *copier) queue(q *clusterQueue) *clusterQueue {
	return c.queues.Of(q, func(q *clusterQueue) {
		q.cohort, q.node, q.tree = c.cohort(q.cohort), c.node(q.node), c.tree(q.tree)
		q.locals, q.held, q.holders = twin.Set(q.locals, c.local), q.held.clone(), twin.Set(q.holders, c.entry)
		l := &q.line
		l.ready = twin.Slice(l.ready, func(original lane) lane {
			return lane{local: c.local(original.local), entries: twin.Slice(original.entries, c.entry)}
		})
		l.headDemand, l.headPrecedents = nil, precedents{}
		l.parked, l.headWait = twin.Values(l.parked, c.crowd), c.wait(l.headWait)
		l.sticky, l.blockedHead = c.entry(l.sticky), c.entry(l.blockedHead)
		l.yielders, l.newcomers = twin.Slice(l.yielders, c.entry), twin.Set(l.newcomers, c.entry)
	})
}

func (t tally) clone() tally {
	t.reserved, t.used = maps.Clone(t.reserved), maps.Clone(t.used)
	return t
}

func (c *copier) local(q *localQueue) *localQueue {
	return c.locals.Of(q, func(q *localQueue) {
		q.cluster, q.waiting, q.held, q.consumed.average = c.queue(q.cluster), twin.Set(q.waiting, c.entry), q.held.clone(), maps.Clone(q.consumed.average)
	})
}

func (c *copier) crowd(original *crowd) *crowd {
	return c.crowds.Of(original, func(crowd *crowd) {
		crowd.first, crowd.others, crowd.wait = c.entry(crowd.first), twin.Slice(crowd.others, c.entry), c.wait(crowd.wait)
		crowd.precedents = precedents{}
	})
}

func (c *copier) wait(w *wait) *wait {
	return c.waits.Of(w, func(w *wait) {
		w.vetoes = twin.Slice(w.vetoes, func(v *veto) *veto {
			v = new(*v)
			v.by, v.onNodes, v.despiteAll = c.judge(v.by), c.refusal(v.onNodes), c.refusal(v.despiteAll)
			if v.hunt != nil {
				v.hunt = &hunt{preemptor: c.entry(v.hunt.preemptor), short: v.hunt.short}
			}
			return v
		})
	})
}

func (c *copier) refusal(r *nodefit.Refusal) *nodefit.Refusal {
	return c.refusals.Of(r, (*nodefit.Refusal).Separate)
}

func (c *copier) cohort(original *cohort) *cohort {
	return c.cohorts.Of(original, func(cohort *cohort) {
		cohort.parent, cohort.node = c.cohort(cohort.parent), c.node(cohort.node)
		cohort.cohorts, cohort.queues = twin.Set(cohort.cohorts, c.cohort), twin.Set(cohort.queues, c.queue)
	})
}

func (c *copier) tree(t *tree) *tree {
	return c.trees.Of(t, func(t *tree) { t.queues, t.evictions = twin.Slice(t.queues, c.queue), twin.Keys(t.evictions, c.entry) })
}

func (c *copier) node(n *node) *node {
	return c.nodes.Of(n, func(n *node) {
		n.parent, n.children, n.queue = c.node(n.parent), twin.Slice(n.children, c.node), c.queue(n.queue)
		n.accounts, n.offers = twin.Values(n.accounts, c.account), maps.Clone(n.offers)
		n.opened, n.holdings = twin.Slice(n.opened, c.account), holdings{}
	})
}

func (c *copier) account(a *account) *account {
	return c.accounts.Of(a, func(a *account) {
		a.node, a.parent, a.children, a.exposures = c.node(a.node), c.account(a.parent), twin.Slice(a.children, c.account), nil
	})
}

// shelf does not know who reads it, so a change is news to all plugins from outside.
func (c *copier) shelf(original *shelf) *shelf {
	s := c.fork.state
	return &shelf{objects: twin.Values(original.objects, maps.Clone), listeners: []func(){func() {
		s.hasNews = true
		for _, j := range s.judges {
			switch j := j.(type) {
			case *pluginJudge:
				j.readsChanged = true
			case *nodeJudge:
				j.anythingChanged = j.anythingChanged || j.seesMetadata
			}
		}
	}}}
}

func (c *copier) judge(original judge) judge {
	if j := c.judges[original]; j != nil {
		return j
	}
	switch j := original.(type) {
	case *nodeJudge:
		j = new(*j)
		c.judges[original] = j
		j.state, j.plugins, j.changes = c.fork.state, slices.Clone(j.plugins), nodefit.Changes{}
		j.nominations = twin.Keys(j.nominations, c.entry)
		j.cluster, j.lodgers = j.cluster.Fork(twin.Slice(j.plugins, c.fork.loan.nodePlugin)), twin.Values(j.lodgers, c.entry)
	case *pluginJudge:
		j = new(*j)
		c.judges[original] = j
		j.woken = j.woken.Clone()
		if tenants, ok := j.plugin.(TenantPlugin); ok {
			s := c.fork.state
			c.fork.tenants = tenants.Draft(func(keys ...string) { j.woken, s.hasNews = j.woken.Insert(keys...), true })
			j.plugin = c.fork.tenants
		} else {
			j.plugin = c.fork.loan.workloadFilter(j.plugin)
		}
	default:
		panic("cannot fork a " + reflect.TypeOf(j).String())
	}
	return c.judges[original]
}
