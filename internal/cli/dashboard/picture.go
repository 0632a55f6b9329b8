package dashboard

import (
	"cmp"
	"slices"

	"github.com/dustin/go-humanize/english"

	"sluice.dev/sluice/internal/cli/overview"
)

// picture is an Overview as the page has it. It never changes.
type picture struct {
	// Scopes are in depth-first order, from the one of everything.
	Scopes     []*scope             `json:"scopes"`
	Tenants    []tenant             `json:"tenants"`
	NodeGroups []overview.NodeGroup `json:"nodeGroups,omitempty"`
	Notes      []string             `json:"notes"`

	byID      map[scopeID]*scope
	workloads []overview.Workload
}

// scopeID is unique, though a cohort and a ClusterQueue may share a name.
type scopeID string

const (
	everything scopeID = "all"
	// unqueued has the Workloads that lead to no ClusterQueue.
	unqueued scopeID = "unqueued"
)

// scope is a node of the page's tree, with all that is below it.
type scope struct {
	ID     scopeID `json:"id"`
	Parent scopeID `json:"parent,omitempty"`
	Depth  int     `json:"depth"`
	// Kind is Cohort, ClusterQueue, or empty for a scope that is no object.
	Kind    string   `json:"kind,omitempty"`
	Name    string   `json:"name"`
	Facts   []string `json:"facts,omitempty"`
	Problem string   `json:"problem,omitempty"`
	// Running includes all that hold quota. Both counts include Workloads that the caller may not read.
	Running int `json:"running"`
	Waiting int `json:"waiting"`
	// Totals are summed over flavors.
	Totals []meter `json:"totals"`

	quotas          []quota
	running, queued []*overview.Workload
}

type tenant struct {
	Name       string  `json:"name"`
	Namespaces int     `json:"namespaces"`
	Limits     []meter `json:"limits"`
}

func newPicture(o *overview.Overview) *picture {
	p := &picture{Tenants: []tenant{}, NodeGroups: o.NodeGroups, Notes: append([]string{}, o.Notes...), byID: map[scopeID]*scope{}, workloads: o.Workloads}
	all := p.add(&scope{ID: everything, Name: "All queues"}, nil, o.Counts, nil)
	p.addChildren(all, o.Cohorts, o.ClusterQueues)
	for _, s := range p.Scopes {
		if s.Parent == everything {
			all.quotas = addQuotas(all.quotas, s.quotas)
		}
	}
	all.Totals, all.Facts = totalsOf(all.quotas), []string{english.Plural(len(o.AllClusterQueues()), "ClusterQueue", "")}

	for i := range o.Workloads {
		p.place(&o.Workloads[i])
	}
	for _, s := range p.Scopes {
		slices.SortStableFunc(s.queued, byTurn)
		slices.SortStableFunc(s.running, func(a, b *overview.Workload) int { return since(b).Compare(since(a)) })
	}
	for _, q := range o.TenantQuotas {
		p.Tenants = append(p.Tenants, newTenant(q))
	}
	return p
}

func (p *picture) addChildren(parent *scope, cohorts []*overview.Cohort, queues []*overview.ClusterQueue) {
	for _, c := range cohorts {
		s := &scope{ID: scopeID("cohort/" + c.Name), Kind: "Cohort", Name: c.Name, Problem: c.Problem}
		p.addChildren(p.add(s, parent, c.Counts, c.Quotas), c.Cohorts, c.ClusterQueues)
	}
	for _, q := range queues {
		facts := []string{string(q.Strategy), english.Plural(len(q.LocalQueues), "LocalQueue", "")}
		p.add(&scope{ID: queueID(q.Name), Kind: "ClusterQueue", Name: q.Name, Facts: facts, Problem: q.Problem}, parent, q.Counts, q.Quotas)
	}
}

func queueID(name string) scopeID { return scopeID("queue/" + name) }

func (p *picture) add(s, parent *scope, counts overview.Counts, quotas []overview.Quota) *scope {
	if parent != nil {
		s.Parent, s.Depth = parent.ID, parent.Depth+1
	}
	s.Running, s.Waiting = counts.Running+counts.Reserved, counts.Waiting
	s.quotas = []quota{}
	for _, q := range quotas {
		converted := quota{Flavor: q.Flavor, meter: meter{q.Resource, whole(q.Used), whole(q.Nominal), whole(q.Borrowed)}}
		if q.BorrowingLimit != nil {
			converted.BorrowingLimit = new(whole(*q.BorrowingLimit))
		}
		s.quotas = append(s.quotas, converted)
	}
	s.Totals = totalsOf(s.quotas)
	p.Scopes, p.byID[s.ID] = append(p.Scopes, s), s
	return s
}

// place lists a Workload in its queue, and in every scope above that.
func (p *picture) place(w *overview.Workload) {
	if w.State == overview.Finished {
		return
	}
	s, isQueued := p.byID[queueID(w.ClusterQueue)]
	if !isQueued {
		s = p.unqueuedScope()
	}
	for ; s != nil; s = p.byID[s.Parent] {
		list, count := &s.queued, &s.Waiting
		if holdsQuota(w) {
			list, count = &s.running, &s.Running
		}
		*list = append(*list, w)
		if !isQueued { // No queue's status has counted it.
			*count++
		}
	}
}

func (p *picture) unqueuedScope() *scope {
	if s, ok := p.byID[unqueued]; ok {
		return s
	}
	const problem = "These Workloads name a LocalQueue that does not exist, or that leads to no ClusterQueue."
	return p.add(&scope{ID: unqueued, Name: "Without a queue", Problem: problem}, p.byID[everything], overview.Counts{}, nil)
}

func holdsQuota(w *overview.Workload) bool {
	return w.State == overview.Running || w.State == overview.Stopping || w.State == overview.Reserved
}

// byTurn puts the heads of all queues first, and those that are not in line last.
func byTurn(a, b *overview.Workload) int {
	if a.Position == 0 || b.Position == 0 {
		return cmp.Compare(b.Position, a.Position)
	}
	return cmp.Compare(a.Position, b.Position)
}

func newTenant(q overview.TenantQuota) tenant {
	t := tenant{Name: q.Name, Namespaces: len(q.Namespaces), Limits: []meter{}}
	for _, limit := range q.Limits {
		t.Limits = append(t.Limits, meter{Resource: limit.Resource, Used: whole(limit.Used), Nominal: whole(limit.Hard)})
	}
	return t
}
