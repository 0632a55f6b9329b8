// Package ledger keeps the accounts of tenant quotas. It is pure, and not safe for concurrent use.
//
// What a quota has used is the sum of three things, in which nothing counts twice:
//
//   - the objects that have been observed;
//   - charges, for writes that were allowed and have not been observed yet. Only one object can have a name, so
//     a name costs the most of what it has and what it has been charged;
//   - reservations, for admitted Workloads, less the Pods of theirs that count already.
//
// The sums change with each step, so a decision costs the same however many namespaces and objects there are.
package ledger

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/workload"
)

// Quota names a ResourceQuota, or without a namespace a ClusterResourceQuota.
type Quota struct{ Namespace, Name string }

// String is the kind and the name.
func (q Quota) String() string {
	if q.Namespace == "" {
		return "ClusterResourceQuota " + q.Name
	}
	return "ResourceQuota " + q.Namespace + "/" + q.Name
}

// Ledger has the objects of the counted resources in all namespaces, so that one can join a quota at once.
type Ledger struct {
	accounts map[Quota]*account
	spaces   map[string]*space
	// counted has the resources whose objects are all known.
	counted sets.Set[schema.GroupResource]
	charges sets.Set[*Charge]
	// ending has the entries whose observed cost has an Until.
	ending sets.Set[*entry]

	touched sets.Set[*account]
	settled []*Charge
}

// space is one namespace. It is dropped when it has nothing.
type space struct {
	name string
	// shares is in the order of the quotas, so that a refusal always names the same one.
	shares       []*share
	entries      map[Key]*entry
	reservations map[types.UID]*reservation
	// claimants has the reservations that know a gang, by UID. Its Pods count for the first.
	claimants map[workload.Gang][]*reservation
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{
		accounts: map[Quota]*account{}, spaces: map[string]*space{}, counted: sets.New[schema.GroupResource](),
		charges: sets.New[*Charge](), ending: sets.New[*entry](), touched: sets.New[*account](),
	}
}

func (l *Ledger) space(namespace string) *space {
	if l.spaces[namespace] == nil {
		l.spaces[namespace] = &space{
			name: namespace, entries: map[Key]*entry{},
			reservations: map[types.UID]*reservation{}, claimants: map[workload.Gang][]*reservation{},
		}
	}
	return l.spaces[namespace]
}

func (l *Ledger) tidy(s *space) {
	if len(s.shares)+len(s.entries)+len(s.reservations) == 0 {
		delete(l.spaces, s.name)
	}
}

func (l *Ledger) sharesOf(namespace string) []*share {
	if s := l.spaces[namespace]; s != nil {
		return s.shares
	}
	return nil
}

// WaitsForTime reports whether there is a charge that may lapse, or a Pod that may expire.
func (l *Ledger) WaitsForTime() bool { return len(l.charges)+len(l.ending) > 0 }

// News is what others have to hear of.
type News struct {
	// Changed are the quotas whose usage may have changed.
	Changed []Quota
	// Eased are the quotas that may now allow what they did not.
	Eased []Quota
	// Settled are the charges that have left the ledger.
	Settled []*Charge
}

// TakeNews returns what has happened since the last call.
func (l *Ledger) TakeNews() News {
	news := News{Settled: l.settled}
	for a := range l.touched {
		news.Changed = append(news.Changed, a.quota)
		// A Pod that takes the place of its reservation frees nothing, and must wake nobody.
		occupied := a.occupied()
		if a.eased || len(excess(a.lastOccupied, occupied)) > 0 {
			news.Eased = append(news.Eased, a.quota)
		}
		a.eased, a.lastOccupied = false, occupied
	}
	clear(l.touched)
	l.settled = nil
	return news
}

func (l *Ledger) ease(a *account) {
	a.eased = true
	l.touched.Insert(a)
}
