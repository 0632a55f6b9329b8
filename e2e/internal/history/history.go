// Package history is what clients saw of a server while faults struck it, and the checks on that.
// It does no I/O, and assumes nothing of how many servers there are or of what they store their data in.
package history

import (
	"errors"
	"time"
)

// Keys is how many objects of a resource the clients contend for.
const Keys = 5

// Version is an object as one write left it. No two writes have the same value. The zero Version is absence.
type Version struct {
	Value    string
	Revision int64
}

// State is all the objects at one moment.
type State [Keys]Version

// Verb is what an Operation asks for.
type Verb string

// A Put creates or updates.
const (
	Get    Verb = "get"
	List   Verb = "list"
	Put    Verb = "put"
	Delete Verb = "delete"
)

// Outcome is how an Operation has ended.
type Outcome string

const (
	// Done is acknowledged.
	Done Outcome = "done"
	// Refused is a write that did not find the revision that it expected.
	Refused Outcome = "refused"
	// Undecided is a write that timed out or lost its server. It may take effect at any later time, or never.
	Undecided Outcome = "undecided"
)

// Operation is one request. Reads that failed, and writes that are known to have had no effect, are left out.
type Operation struct {
	Verb Verb
	Key  int
	// Value is what a Put writes.
	Value string
	// Expect is the revision that a write must find, or 0 for absence.
	Expect int64

	Call, Return time.Time
	Outcome      Outcome
	// Revision is that of a Put or a List that is done.
	Revision int64
	// Read is what a List has returned, or under Key a Get.
	Read State
}

// EventType is a watch event's.
type EventType string

// These are Kubernetes' names.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
	Bookmark EventType = "BOOKMARK"
)

// Event is one that a watch has delivered. A deletion has the last value, and a bookmark only a revision.
type Event struct {
	Type EventType
	Key  int
	Version
	Received time.Time
}

// Watch is one stream, from its start until it ended for whatever reason.
type Watch struct {
	// After is the revision that it was asked to start after.
	After  int64
	Events []Event
}

// Resource is the history of one resource.
type Resource struct {
	// Initial was listed at InitialRevision, before any of the operations.
	Initial         State
	InitialRevision int64
	Operations      []Operation
	Watches         []Watch
}

// Check returns every guarantee that the history breaks.
func (r *Resource) Check() error {
	return errors.Join(r.checkLinearizable(), r.checkOrdered(), r.checkUnique(), r.checkComplete(), r.checkResumable(), r.checkFaithful())
}

// change is a write that is known to have happened, and its revision.
type change struct {
	key int
	Version
	deleted bool
}

func (e Event) change() change {
	return change{key: e.Key, Version: e.Version, deleted: e.Type == Deleted}
}

// changes returns all that any client has learnt of, with repeats.
func (r *Resource) changes() (all []change) {
	addState := func(state State) {
		for key, version := range state {
			if version != (Version{}) {
				all = append(all, change{key: key, Version: version})
			}
		}
	}
	addState(r.Initial)
	for _, op := range r.Operations {
		if addState(op.Read); op.Verb == Put && op.Outcome == Done {
			all = append(all, change{key: op.Key, Version: Version{op.Value, op.Revision}})
		}
	}
	for _, watch := range r.Watches {
		for _, event := range watch.Events {
			if event.Type != Bookmark {
				all = append(all, event.change())
			}
		}
	}
	return all
}
