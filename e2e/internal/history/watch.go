package history

import (
	"errors"
	"fmt"
	"slices"
)

// The guarantees of a watch. To end, or to be refused with 410, breaks none of them.
var (
	// ErrNotOrdered is an event with a lower revision than one before it.
	ErrNotOrdered = errors.New("not ordered")
	// ErrNotUnique is an event that comes twice, or a revision that stands for two writes.
	ErrNotUnique = errors.New("not unique")
	// ErrNotComplete is a write that is missing between two events.
	ErrNotComplete = errors.New("not complete")
	// ErrNotResumable is a watch that does not start with the first write after the revision that it was given.
	ErrNotResumable = errors.New("not resumable")
	// ErrNotFaithful is an event for a write that nobody made, or that did not last.
	ErrNotFaithful = errors.New("not faithful")
)

func (r *Resource) checkOrdered() error {
	for _, watch := range r.Watches {
		for i := 1; i < len(watch.Events); i++ {
			if previous, event := watch.Events[i-1], watch.Events[i]; event.Revision < previous.Revision {
				return fmt.Errorf("%w: revision %d comes after %d", ErrNotOrdered, event.Revision, previous.Revision)
			}
		}
	}
	return nil
}

func (r *Resource) checkUnique() error {
	for _, watch := range r.Watches {
		passed := map[int64]bool{}
		for _, event := range watch.Events {
			if passed[event.Revision] && event.Type != Bookmark {
				return fmt.Errorf("%w: revision %d comes twice", ErrNotUnique, event.Revision)
			}
			passed[event.Revision] = true
		}
	}
	byRevision := map[int64]change{}
	for _, c := range r.changes() {
		if other, taken := byRevision[c.Revision]; taken && other != c {
			return fmt.Errorf("%w: one revision is both %+v and %+v", ErrNotUnique, other, c)
		}
		byRevision[c.Revision] = c
	}
	return nil
}

// missing returns a known write that lies between two revisions, and that the watch has not delivered.
func (w Watch) missing(changes []change, after, through int64) (change, bool) {
	for _, c := range changes {
		delivered := func(e Event) bool { return e.Type != Bookmark && e.Revision == c.Revision }
		if after < c.Revision && c.Revision <= through && !slices.ContainsFunc(w.Events, delivered) {
			return c, true
		}
	}
	return change{}, false
}

func (r *Resource) checkComplete() error {
	changes := r.changes()
	for _, watch := range r.Watches {
		if len(watch.Events) == 0 {
			continue
		}
		through := watch.Events[len(watch.Events)-1].Revision
		if c, found := watch.missing(changes, watch.Events[0].Revision, through); found {
			return fmt.Errorf("%w: a watch after %d has skipped %+v", ErrNotComplete, watch.After, c)
		}
		// The reply to a deletion has no revision, so one that is skipped shows only in what follows.
		last := map[int]EventType{}
		for _, event := range watch.Events {
			if event.Type == Bookmark {
				continue
			}
			if previous, known := last[event.Key]; known && (previous == Deleted) != (event.Type == Added) {
				return fmt.Errorf("%w: key %d is %s at revision %d, right after it was %s", ErrNotComplete, event.Key, event.Type, event.Revision, previous)
			}
			last[event.Key] = event.Type
		}
		for _, op := range r.Operations {
			if op.Verb != List || op.Revision > through {
				continue
			}
			for key, listed := range op.Read {
				if c := newest(changes, key, op.Revision); listed == (Version{}) && !c.deleted && c.Revision >= watch.After {
					return fmt.Errorf("%w: a watch after %d has skipped the deletion of %+v", ErrNotComplete, watch.After, c)
				}
			}
		}
	}
	return nil
}

// newest returns the last known write to a key through a revision, or one of revision 0.
func newest(changes []change, key int, through int64) (last change) {
	for _, c := range changes {
		if c.key == key && last.Revision < c.Revision && c.Revision <= through {
			last = c
		}
	}
	return last
}

func (r *Resource) checkResumable() error {
	changes := r.changes()
	for _, watch := range r.Watches {
		if len(watch.Events) == 0 {
			continue
		}
		first := watch.Events[0]
		if first.Revision < watch.After || first.Revision == watch.After && first.Type != Bookmark {
			return fmt.Errorf("%w: a watch after %d starts at %d", ErrNotResumable, watch.After, first.Revision)
		}
		if c, found := watch.missing(changes, watch.After, first.Revision); found {
			return fmt.Errorf("%w: a watch after %d starts without %+v", ErrNotResumable, watch.After, c)
		}
	}
	return nil
}

func (r *Resource) checkFaithful() error {
	for _, watch := range r.Watches {
		for _, event := range watch.Events {
			asked := event.Type == Bookmark
			for _, op := range r.Operations {
				if op.Key == event.Key && op.Outcome != Refused {
					asked = asked || op.Verb == Put && op.Value == event.Value || op.Verb == Delete && event.Type == Deleted
				}
				if op.Verb != List {
					continue
				}
				wentBack := op.Call.After(event.Received) && op.Revision < event.Revision
				listed := op.Read[event.Key]
				undone := event.Type != Bookmark && event.Revision <= op.Revision && listed != (Version{}) && listed.Revision < event.Revision
				if wentBack || undone {
					return fmt.Errorf("%w: the list at revision %d knows nothing of %+v", ErrNotFaithful, op.Revision, event.change())
				}
			}
			if !asked {
				return fmt.Errorf("%w: nobody has asked for %+v", ErrNotFaithful, event.change())
			}
		}
	}
	return nil
}
