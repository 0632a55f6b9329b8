package bolt

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"sluice.dev/sluice/storage/internal/kv"
)

// These bound one read transaction of a watch that is catching up.
const (
	maxScanRecords = 1000
	maxScanSize    = 128 << 10
)

// lastProgressLead is how long before its deadline a watch hears of progress once more, so that the next one starts
// from a revision that will not have been compacted.
const lastProgressLead = 2 * time.Second

// A watch is a cursor over the log. The writer only marks where it has something to read, so a slow
// watch holds one batch and delays nobody.
type watcher struct {
	kv.Watch
	wake chan struct{}

	// unread is the first revision that may concern the watch, or 0 if none does. A watch of a quiet
	// range therefore never falls behind a compaction.
	unread        int64
	wantsProgress bool
	// reading is where a catching up in progress began, or 0.
	reading int64
}

// watchers guards its members' mutable fields, and makes publishing a revision atomic with marking them.
type watchers struct {
	sync.Mutex
	open []*watcher
}

func (w *watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// publish makes consecutive revisions visible, given the key of each.
func (s *Store) publish(first int64, keys []string) {
	s.watchers.Lock()
	defer s.watchers.Unlock()
	s.published.Store(first + int64(len(keys)) - 1)
	for _, w := range s.watchers.open {
		if w.unread != 0 {
			continue
		}
		if i := slices.IndexFunc(keys, w.Contains); i >= 0 {
			w.unread = max(first+int64(i), w.After+1)
			w.signal()
		}
	}
}

// dispensable lowers a revision until no watch that keeps history needs anything through it.
func (ws *watchers) dispensable(revision int64) int64 {
	ws.Lock()
	defer ws.Unlock()
	for _, w := range ws.open {
		if needed := cmp.Or(w.reading, w.unread); w.KeepsHistory && needed != 0 {
			revision = min(revision, needed-1)
		}
	}
	return revision
}

// RequestProgress implements kv.Store.
func (s *Store) RequestProgress() {
	s.watchers.Lock()
	defer s.watchers.Unlock()
	for _, w := range s.watchers.open {
		w.wantsProgress = true
		w.signal()
	}
}

// Watch implements kv.Store.
func (s *Store) Watch(ctx context.Context, watch kv.Watch, deliver func(kv.Batch) error) error {
	w := &watcher{Watch: watch, unread: watch.After + 1, wake: make(chan struct{}, 1)}
	s.watchers.Lock()
	s.watchers.open = append(s.watchers.open, w)
	s.watchers.Unlock()
	defer func() {
		s.watchers.Lock()
		defer s.watchers.Unlock()
		s.watchers.open = slices.DeleteFunc(s.watchers.open, func(other *watcher) bool { return other == w })
	}()

	var ticks, lastTick <-chan time.Time
	if watch.Progress {
		ticks = time.Tick(s.options.ProgressInterval)
		if end, ok := ctx.Deadline(); ok {
			lastTick = time.After(time.Until(end) - lastProgressLead)
		}
	}
	for ticked := false; ; {
		if err := s.catchUp(ctx, w, ticked, deliver); err != nil {
			return err
		}
		select {
		case <-w.wake:
			ticked = false
		case <-ticks:
			ticked = true
		case <-lastTick:
			ticked = true
		case <-ctx.Done():
			return ctx.Err()
		case <-s.Done():
			return s.Err()
		}
	}
}

func (s *Store) catchUp(ctx context.Context, w *watcher, withProgress bool, deliver func(kv.Batch) error) error {
	s.watchers.Lock()
	from, through := w.unread, s.published.Load()
	withProgress = withProgress || w.wantsProgress
	w.reading, w.unread, w.wantsProgress = from, 0, false
	s.watchers.Unlock()

	for from != 0 && from <= through {
		var batch kv.Batch
		err := s.view(func(t *tables) (err error) {
			batch, err = t.scan(w.Watch, from, min(through, from+maxScanRecords-1))
			return err
		})
		if err == nil && len(batch.Events) > 0 {
			err = deliver(batch)
		}
		// A stretch of the log may have nothing to deliver, and then nothing else would notice the end.
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		from = batch.Revision + 1
	}
	s.watchers.Lock()
	w.reading = 0
	s.watchers.Unlock()
	// A watch that starts in the future must not be told of an earlier revision.
	if withProgress && through >= w.After {
		return deliver(kv.Batch{Revision: through})
	}
	return nil
}

// scan returns the events of a watch from one revision on. It may stop short of through.
func (t *tables) scan(watch kv.Watch, from, through int64) (kv.Batch, error) {
	if from <= t.floor {
		return kv.Batch{}, kv.ErrCompacted
	}
	batch, size := kv.Batch{Revision: from - 1}, 0
	cursor := t.log.Cursor()
	for _, data := cursor.Seek(encodeNumbers(from)); batch.Revision < through && size < maxScanSize; _, data = cursor.Next() {
		batch.Revision++
		r, err := decodeRecord(batch.Revision, data)
		if err != nil {
			return kv.Batch{}, err
		}
		if !watch.Contains(string(r.key)) {
			continue
		}
		event := kv.Event{Entry: *r.entry(), Deleted: r.isDeletion()}
		if watch.Brief && !r.isCreation() && !r.isDeletion() {
			event.Previous = &kv.Entry{Revision: r.previous}
		} else if !r.isCreation() {
			previous, err := t.record(r.previous)
			if err != nil {
				return kv.Batch{}, err
			}
			event.Previous = previous.entry()
			size += len(previous.value)
		}
		batch.Events = append(batch.Events, event)
		size += len(r.value)
	}
	return batch, nil
}
