package etcd

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/kv"
)

// The tail drops its older half when it passes one of these.
const (
	maxTailEvents = 4096
	maxTailSize   = 8 << 20
)

// tail is the newest events, from one watch of etcd that all watches of this process share. So etcd sends each
// event once, however many caches follow it.
type tail struct {
	sync.Mutex
	// events is all those after from, and through is how far that is known to be so.
	events        []kv.Event
	from, through int64
	size          int
	cursors       []*cursor
	// asked is raised when etcd should report its progress.
	asked chan struct{}
}

// cursor is a watch. Its After moves on with what has been taken.
type cursor struct {
	kv.Watch
	wake chan struct{}
	// unread is false while nothing in the tail concerns it, so a watch of a quiet range never falls behind.
	unread        bool
	wantsProgress bool
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func sizeOf(event kv.Event) int {
	if event.Previous == nil {
		return len(event.Value)
	}
	return len(event.Value) + len(event.Previous.Value)
}

func (t *tail) start(revision int64) {
	t.from, t.through, t.asked = revision, revision, make(chan struct{}, 1)
}

func (t *tail) join(watch kv.Watch) *cursor {
	t.Lock()
	defer t.Unlock()
	c := &cursor{Watch: watch, wake: make(chan struct{}, 1), unread: true}
	t.cursors = append(t.cursors, c)
	return c
}

func (t *tail) leave(c *cursor) {
	t.Lock()
	defer t.Unlock()
	t.cursors = slices.DeleteFunc(t.cursors, func(other *cursor) bool { return other == c })
}

func (t *tail) append(batch kv.Batch) {
	t.Lock()
	defer t.Unlock()
	for _, c := range t.cursors {
		if !c.unread && slices.ContainsFunc(batch.Events, func(e kv.Event) bool { return c.Contains(e.Key) }) {
			c.After, c.unread = max(c.After, t.through), true
			signal(c.wake)
		}
	}
	t.events, t.through = append(t.events, batch.Events...), batch.Revision
	for _, event := range batch.Events {
		t.size += sizeOf(event)
	}
	if len(t.events) > maxTailEvents || t.size > maxTailSize {
		t.from = t.events[len(t.events)/2].Revision
		dropped := t.indexAfter(t.from)
		for _, event := range t.events[:dropped] {
			t.size -= sizeOf(event)
		}
		t.events = slices.Delete(t.events, 0, dropped)
	}
}

// restart is for when etcd no longer has what follows. Every watch then finds that out for itself.
func (t *tail) restart(revision int64) {
	t.Lock()
	defer t.Unlock()
	for _, c := range t.cursors {
		if !c.unread {
			c.After, c.unread = max(c.After, t.through), true
		}
		signal(c.wake)
	}
	t.events, t.size, t.from, t.through = nil, 0, revision, revision
}

func (t *tail) indexAfter(revision int64) int {
	i, _ := slices.BinarySearchFunc(t.events, revision+1, func(e kv.Event, revision int64) int { return cmp.Compare(e.Revision, revision) })
	return i
}

// take returns a cursor's next batch, if one is due and the tail still has it.
func (t *tail) take(c *cursor) (batch kv.Batch, isBehind, isDue bool) {
	t.Lock()
	defer t.Unlock()
	if c.unread {
		if c.After < t.from {
			return batch, true, false
		}
		for _, event := range t.events[t.indexAfter(c.After):] {
			if c.Contains(event.Key) {
				batch.Events = append(batch.Events, event)
			}
		}
	}
	batch.Revision, c.unread, c.After = t.through, false, max(c.After, t.through)
	if len(batch.Events) > 0 {
		return batch, false, true
	}
	// A watch that starts in the future must not be told of an earlier revision.
	isDue, c.wantsProgress = c.wantsProgress && c.After == t.through, false
	return batch, false, isDue
}

// advance moves a cursor that is behind, and reports whether it has reached the tail.
func (t *tail) advance(c *cursor, revision int64) bool {
	t.Lock()
	defer t.Unlock()
	c.After = revision
	return c.After >= t.from
}

// announce has every watch that asked for progress hear of it.
func (t *tail) announce() {
	t.Lock()
	defer t.Unlock()
	for _, c := range t.cursors {
		if c.wantsProgress = c.Progress; c.Progress {
			signal(c.wake)
		}
	}
}

// RequestProgress implements kv.Store. What the tail has is reported at once, and what etcd knows beyond that later.
func (s *Store) RequestProgress() {
	s.tail.announce()
	signal(s.tail.asked)
}

func (s *Store) runTail(log klog.Logger) {
	s.background.Go(func() {
		for {
			select {
			case <-s.tail.asked:
				_ = s.client.RequestProgress(streamOf(s.alive)) // Whoever waits for it asks again.
			case <-s.Done():
				return
			}
		}
	})
	for after := s.tail.through; ; {
		err := s.stream(s.alive, s.client, kv.Prefix(""), after, func(batch kv.Batch) error {
			if s.tail.append(batch); len(batch.Events) == 0 {
				s.tail.announce()
			}
			return nil
		})
		if !errors.Is(err, kv.ErrCompacted) {
			return
		}
		log.Info("etcd has compacted changes that this replica had not read; its caches are read afresh")
		after = s.CompactRevision()
		s.tail.restart(after)
	}
}
