package ledger

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/twin"
)

// Draft is a copy of a ledger's sums and reservations, on which admissions can be tried. It has none of the objects,
// so that it is quick to make, and offers only what needs none.
type Draft struct{ ledger *Ledger }

// Draft returns one that another goroutine may use.
func (l *Ledger) Draft() Draft {
	c, draft := copier{accounts: twin.Map[account]{}, shares: twin.Map[share]{}, spaces: twin.Map[space]{}}, New()
	draft.accounts, draft.counted = twin.Values(l.accounts, c.account), maps.Clone(l.counted)
	for _, s := range c.spaces {
		draft.spaces[s.name] = s
	}
	return Draft{draft}
}

type copier struct {
	accounts twin.Map[account]
	shares   twin.Map[share]
	spaces   twin.Map[space]
}

func (c copier) account(a *account) *account {
	return c.accounts.Of(a, func(a *account) {
		a.used, a.missing, a.hostUsed, a.shares = maps.Clone(a.used), maps.Clone(a.missing), maps.Clone(a.hostUsed), twin.Values(a.shares, c.share)
	})
}

func (c copier) share(sh *share) *share {
	return c.shares.Of(sh, func(sh *share) {
		sh.account, sh.space = c.account(sh.account), c.space(sh.space)
		sh.here, sh.gangs, sh.missingOf = maps.Clone(sh.here), twin.Values(sh.gangs, maps.Clone), maps.Clone(sh.missingOf)
	})
}

func (c copier) space(s *space) *space {
	return c.spaces.Of(s, func(s *space) {
		s.entries, s.reservations, s.claimants = nil, maps.Clone(s.reservations), twin.Values(s.claimants, slices.Clone)
		s.shares = twin.Slice(s.shares, c.share)
	})
}

// Draft returns a copy.
func (d Draft) Draft() Draft { return d.ledger.Draft() }

// HoldsBackWorkloads is the ledger's.
func (d Draft) HoldsBackWorkloads(namespace string) bool {
	return d.ledger.HoldsBackWorkloads(namespace)
}

// Obstacles is the ledger's.
func (d Draft) Obstacles(w Workload, demand evaluator.Demand, victims []Workload) []Obstacle {
	return d.ledger.Obstacles(w, demand, victims)
}

// Reserve is the ledger's.
func (d Draft) Reserve(w Workload, demand evaluator.Demand) { d.ledger.Reserve(w, demand) }

// Unreserve is the ledger's.
func (d Draft) Unreserve(w Workload) { d.ledger.Unreserve(w) }

// TakeEased is News.Eased.
func (d Draft) TakeEased() []Quota { return d.ledger.TakeNews().Eased }

// End takes away a Workload's reservation and its Pods.
func (d Draft) End(w Workload) {
	for _, sh := range d.ledger.sharesOf(w.Namespace) {
		for _, gang := range w.Gangs {
			if r := sh.space.claimant(gang); r == nil || r.Workload.UID == w.UID {
				pods := maps.Clone(sh.gangs[gang])
				subtract(sh.hostUsed, pods)
				sh.book(subtract, gang, pods)
			}
		}
		d.ledger.touched.Insert(sh.account)
	}
	d.ledger.Unreserve(w)
}

// EndAll takes away all that the quotas count.
func (d Draft) EndAll() {
	for _, s := range d.ledger.spaces {
		clear(s.reservations)
		clear(s.claimants)
	}
	for quota, a := range d.ledger.accounts {
		a.hostUsed = nil
		d.ledger.Recount(quota)
	}
}

// SetHard changes the amounts of a quota's limits, which must be the same ones.
func (d Draft) SetHard(quota Quota, hard corev1.ResourceList) {
	a := d.ledger.accounts[quota]
	a.Hard = hard
	d.ledger.ease(a)
}

// Balance sets a Workload against one quota.
type Balance struct {
	Quota Quota
	// Requested has only what the quota limits.
	Requested, Occupied, Hard corev1.ResourceList
	// Objection, unless empty, is what no amount of room would cure. IsCounting says that it will pass.
	Objection  string
	IsCounting bool
	Namespaces sets.Set[string]
}

// Lacking is by how much the request passes the limits.
func (b Balance) Lacking() corev1.ResourceList {
	return overrun(b.Hard, b.Occupied, b.Requested)
}

// Balances has one for each quota that has a say about a Workload.
func (d Draft) Balances(w Workload, demand evaluator.Demand) (balances []Balance) {
	for _, sh := range d.ledger.sharesOf(w.Namespace) {
		b := Balance{
			Quota: sh.quota, Requested: excess(sh.costOfDemand(demand), sh.heldBy(w)), Occupied: sh.occupied(), Hard: sh.Hard,
			Objection: d.ledger.objection(sh, demand), Namespaces: sets.KeySet(sh.shares),
		}
		b.IsCounting = slices.ContainsFunc(demand, func(part evaluator.Part) bool {
			return len(sh.names[part.Resource]) > 0 && !d.ledger.counted.Has(part.Resource)
		})
		if len(b.Requested) > 0 || b.Objection != "" {
			balances = append(balances, b)
		}
	}
	return balances
}
