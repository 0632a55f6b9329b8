package ledger

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/workload"
)

// Key is a name that one object can have at a time.
type Key struct {
	Resource  schema.GroupResource `json:"resource"`
	Namespace string               `json:"namespace"`
	Name      string               `json:"name"`
}

// Object is one version of an object.
type Object struct {
	Key
	UID     types.UID       `json:"uid"`
	Version string          `json:"version,omitempty"`
	Cost    *evaluator.Cost `json:"cost"`
}

// entry is all that is known of a name. It is dropped when that is nothing.
type entry struct {
	// Object is the one observed. It has only its Key while there is none.
	Object
	charges []*Charge
}

// gang is empty while the name may have passed from one gang to another, since then neither can count on it.
func (e *entry) gang() workload.Gang {
	var gang workload.Gang
	if e.Cost != nil {
		gang = e.Cost.Gang
	} else if len(e.charges) > 0 {
		gang = e.charges[0].Cost.Gang
	}
	// A Pod that is queued by itself is never replaced, so its Workload needs nothing once it has gone.
	if gang != workload.Gang(e.UID) && slices.ContainsFunc(e.charges, func(c *Charge) bool { return c.Cost.Gang != gang }) {
		return ""
	}
	return gang
}

func (a *account) costOfEntry(e *entry) corev1.ResourceList {
	most, previous := a.costOf(e.Resource, e.Cost), e.Cost
	for _, charge := range e.charges {
		switch {
		case charge.Cost == previous:
		case most == nil:
			most = a.costOf(e.Resource, charge.Cost)
		default:
			raise(most, a.costOf(e.Resource, charge.Cost))
		}
		previous = charge.Cost
	}
	return most
}

// entryAt returns a new entry, which is not in the ledger, if there is none.
func (l *Ledger) entryAt(key Key) *entry {
	if s := l.spaces[key.Namespace]; s != nil && s.entries[key] != nil {
		return s.entries[key]
	}
	return &entry{Object: Object{Key: key}}
}

// edit is the only way in which an entry's cost changes.
func (l *Ledger) edit(e *entry, change func()) {
	s, oldGang := l.space(e.Namespace), e.gang()
	for _, sh := range s.shares {
		sh.book(subtract, oldGang, sh.costOfEntry(e))
	}
	change()
	gang := e.gang()
	// The Pods of a group come before its admission, and with each one that is seen it asks for less.
	joinsGroup := gang != oldGang && gang.IsNamed() && s.claimant(gang) == nil
	for _, sh := range s.shares {
		if len(sh.names[e.Resource]) > 0 {
			sh.book(add, gang, sh.costOfEntry(e))
			sh.refreshClaimants(oldGang, gang)
			sh.eased = sh.eased || joinsGroup
			l.touched.Insert(sh.account)
		}
	}
	if l.ending.Delete(e); e.Cost != nil && !e.Cost.Until.IsZero() {
		l.ending.Insert(e)
	}
	if s.entries[e.Key] = e; e.Cost == nil && len(e.charges) == 0 {
		delete(s.entries, e.Key)
		l.tidy(s)
	}
}

// Observe takes the versions of a name in their order, and settles the charges that they answer.
func (l *Ledger) Observe(object Object) {
	e := l.entryAt(object.Key)
	if e.UID == object.UID && len(e.charges) == 0 && e.Cost.Equal(object.Cost) {
		e.Version = object.Version
		return
	}
	l.edit(e, func() {
		gone := e.UID
		e.Object = object
		l.settle(e, func(c *Charge) bool { return c.isAnsweredBy(object) || c.UID == gone && gone != object.UID })
	})
}

// Forget is for an object that has been deleted.
func (l *Ledger) Forget(key Key, uid types.UID) {
	e := l.entryAt(key)
	l.edit(e, func() {
		e.Object = Object{Key: key}
		l.settle(e, func(c *Charge) bool { return c.UID == uid })
	})
}

// Count takes all the objects of a resource, in place of any that were observed. Until then its usage is unknown.
func (l *Ledger) Count(resource schema.GroupResource, objects []Object) {
	present := make(sets.Set[Key], len(objects))
	for _, object := range objects {
		present.Insert(object.Key)
		l.Observe(object)
	}
	for _, e := range l.entriesOf(resource) {
		if e.Cost != nil && !present.Has(e.Key) {
			l.Forget(e.Key, e.UID)
		}
	}
	l.counted.Insert(resource)
	l.easeAll(resource)
}

// StopCounting drops a resource's objects and charges, and makes its usage unknown again.
func (l *Ledger) StopCounting(resource schema.GroupResource) {
	for _, e := range l.entriesOf(resource) {
		l.edit(e, func() {
			e.Object = Object{Key: e.Key}
			l.settle(e, func(*Charge) bool { return true })
		})
	}
	l.counted.Delete(resource)
	l.easeAll(resource)
}

// Touch puts the quotas that count a resource in the news.
func (l *Ledger) Touch(resource schema.GroupResource) {
	for _, a := range l.accounts {
		if len(a.names[resource]) > 0 {
			l.touched.Insert(a)
		}
	}
}

func (l *Ledger) easeAll(resource schema.GroupResource) {
	for _, a := range l.accounts {
		if len(a.names[resource]) > 0 {
			l.ease(a)
		}
	}
}

func (l *Ledger) entriesOf(resource schema.GroupResource) (entries []*entry) {
	for _, s := range l.spaces {
		for _, e := range s.entries {
			if e.Resource == resource {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// Expire frees the Pods that have been terminating for too long, of which no watch will tell.
func (l *Ledger) Expire(now time.Time) {
	for _, e := range slices.DeleteFunc(l.ending.UnsortedList(), func(e *entry) bool { return !now.After(e.Cost.Until) }) {
		l.edit(e, func() { e.Cost = e.Cost.Ended() })
	}
}
