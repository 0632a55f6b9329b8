package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"sluice.dev/sluice/internal/tenant/evaluator"
)

// ErrUnknown is a refusal that ends once the resource is counted. Clients look for its words.
var ErrUnknown = errors.New("status unknown for quota")

// Charge is a write that was allowed. Its JSON is stored.
type Charge struct {
	// Object has the cost after the write, and the version before it: none for a creation.
	Object
	ID   string    `json:"id"`
	Made time.Time `json:"made"`
}

// isAnsweredBy reports whether a version is the write's result, or comes after it, or has made it impossible.
func (c *Charge) isAnsweredBy(object Object) bool {
	if object.UID != c.UID {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(object.Version, c.Version)
	return c.Version == "" || order > 0 || err != nil && object.Version != c.Version
}

// HasFailed judges a write that can no longer be under way by a live read of its name, which is nil if absent.
func (c *Charge) HasFailed(live metav1.Object) bool {
	return live == nil || live.GetUID() != c.UID || live.GetResourceVersion() == c.Version
}

// Write asks for a charge.
type Write struct {
	Charge
	// OldCost is nil for a creation.
	OldCost  *evaluator.Cost
	Unstated evaluator.Unstated
	DryRun   bool
}

// Admit charges a write to all the quotas on its namespace, or to none. Its error is a refusal in Kubernetes'
// words. The charge is nil if there is nothing to wait for.
func (l *Ledger) Admit(w *Write) (*Charge, error) {
	var affected []*share
	for _, sh := range l.sharesOf(w.Namespace) {
		if !sh.judges(w) {
			continue
		}
		if omissions := w.Unstated.Under(sh.Hard); omissions != "" {
			return nil, fmt.Errorf("failed quota: %s: must specify %s", sh.quota.Name, omissions)
		}
		if !l.counted.Has(w.Resource) {
			return nil, sh.unknown(w.Resource)
		}
		affected = append(affected, sh)
	}
	if len(affected) == 0 {
		return nil, nil
	}
	e := l.entryAt(w.Key)
	for _, sh := range affected {
		if err := sh.check(e, w); err != nil {
			return nil, err
		}
	}
	if w.DryRun || w.isAnsweredBy(e.Object) {
		return nil, nil
	}
	charge := new(w.Charge)
	l.Restore(charge)
	return charge, nil
}

// judges is false for an update that costs the quota nothing more, which must pass even above the limits.
func (sh *share) judges(w *Write) bool {
	if len(sh.names[w.Resource]) == 0 || sh.HostsPods && w.Resource == evaluator.Pods() || !sh.Scopes.Match(w.Cost) {
		return false
	}
	return w.OldCost == nil || len(excess(sh.costOf(w.Resource, w.Cost), sh.costOf(w.Resource, w.OldCost))) > 0
}

func (a *account) unknown(resource schema.GroupResource) error {
	var names []string
	for _, name := range a.names[resource] {
		names = append(names, string(name))
	}
	return fmt.Errorf("%w: %s, resources: %s", ErrUnknown, a.quota.Name, strings.Join(names, ","))
}

func (sh *share) check(e *entry, w *Write) error {
	after := &entry{Object: e.Object, charges: append(slices.Clip(e.charges), &w.Charge)}
	requested := sh.costOfEntry(after)
	growth := excess(requested, sh.costOfEntry(e))
	// If the name leaves a Workload's gang, that Workload is owed what the name has cost so far.
	if e.gang() == after.gang() || sh.space.claimant(e.gang()) == nil {
		requested = growth
	}
	r := sh.space.claimant(after.gang())
	if r == nil {
		return sh.refusal(sh.used, requested)
	}
	// A reservation keeps room from others, and makes none. It can stand above the limits: they may have been
	// lowered, and any user can take a Pod out of its gang, so that its place is reserved again.
	return cmp.Or(sh.refusal(sh.used, excess(requested, sh.missingOf[r.Workload.UID])), sh.refusal(excess(sh.used, sh.missing), growth))
}

// refusal is nil if the request fits.
func (a *account) refusal(used, requested corev1.ResourceList) error {
	names := sortedNames(overrun(a.Hard, used, requested))
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
		a.quota.Name, format(requested, names), format(used, names), format(a.Hard, names))
}

// Restore makes a charge whatever the limits. It is for those of an earlier term.
func (l *Ledger) Restore(charge *Charge) {
	e := l.entryAt(charge.Key)
	if charge.isAnsweredBy(e.Object) {
		l.settled = append(l.settled, charge)
		return
	}
	// A client can repeat a write that fails thousands of times before the first lapses. These are priced once.
	if n := len(e.charges); n > 0 && e.charges[n-1].Cost.Equal(charge.Cost) {
		charge.Cost = e.charges[n-1].Cost
	}
	l.charges.Insert(charge)
	l.edit(e, func() { e.charges = append(e.charges, charge) })
}

// Release gives back the charge of a write that has failed, unless it has been settled.
func (l *Ledger) Release(charge *Charge) {
	if l.Holds(charge) {
		e := l.entryAt(charge.Key)
		l.edit(e, func() { l.settle(e, func(c *Charge) bool { return c == charge }) })
	}
}

// Holds reports whether a charge has yet to be settled.
func (l *Ledger) Holds(charge *Charge) bool { return l.charges.Has(charge) }

// ChargesBefore returns the charges that were made before some time, by name.
func (l *Ledger) ChargesBefore(t time.Time) map[Key][]*Charge {
	old := map[Key][]*Charge{}
	for charge := range l.charges {
		if charge.Made.Before(t) {
			old[charge.Key] = append(old[charge.Key], charge)
		}
	}
	return old
}

func (l *Ledger) settle(e *entry, done func(*Charge) bool) {
	e.charges = slices.DeleteFunc(e.charges, func(c *Charge) bool {
		if !done(c) {
			return false
		}
		l.charges.Delete(c)
		l.settled = append(l.settled, c)
		return true
	})
}
