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
	maxScanSize    = 1 << 20
)

// A watch is a cursor over the log. The writer only marks where it has something to read, so a slow
// watch holds no memory and delays nobody.
type watcher struct {
	keys  kv.Range
	after int64
	wake  chan struct{}

	// unread is the first revision that may concern the watch, or 0 if none does. A watch of a quiet
	// range therefore never falls behind a compaction.
	unread        int64
	wantsProgress bool
	// reading is where a catching up in progress began, or 0.
	reading      int64
	keepsHistory bool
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
		if i := slices.IndexFunc(keys, w.keys.Contains); i >= 0 {
			w.unread = max(first+int64(i), w.after+1)
			w.signal()
		}
	}
}

// dispensable lowers a revision until no watch that keeps history needs anything through it.
func (ws *watchers) dispensable(revision int64) int64 {
	ws.Lock()
	defer ws.Unlock()
	for _, w := range ws.open {
		if needed := cmp.Or(w.reading, w.unread); w.keepsHistory && needed != 0 {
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
	w := &watcher{keys: watch.Range, after: watch.After, unread: watch.After + 1, wake: make(chan struct{}, 1), keepsHistory: watch.KeepsHistory}
	s.watchers.Lock()
	s.watchers.open = append(s.watchers.open, w)
	s.watchers.Unlock()
	defer func() {
		s.watchers.Lock()
		defer s.watchers.Unlock()
		s.watchers.open = slices.DeleteFunc(s.watchers.open, func(other *watcher) bool { return other == w })
	}()

	var ticks <-chan time.Time
	if watch.Progress {
		ticks = time.Tick(s.options.ProgressInterval)
	}
	for ticked := false; ; {
		if err := s.catchUp(w, ticked, deliver); err != nil {
			return err
		}
		select {
		case <-w.wake:
			ticked = false
		case <-ticks:
			ticked = true
		case <-ctx.Done():
			return ctx.Err()
		case <-s.Done():
			return s.Err()
		}
	}
}

func (s *Store) catchUp(w *watcher, withProgress bool, deliver func(kv.Batch) error) error {
	s.watchers.Lock()
	from, through := w.unread, s.published.Load()
	withProgress = withProgress || w.wantsProgress
	w.reading, w.unread, w.wantsProgress = from, 0, false
	s.watchers.Unlock()

	for from != 0 && from <= through {
		var batch kv.Batch
		err := s.view(func(t *tables) (err error) {
			batch, err = t.scan(w.keys, from, min(through, from+maxScanRecords-1))
			return err
		})
		if err == nil && len(batch.Events) > 0 {
			err = deliver(batch)
		}
		if err != nil {
			return err
		}
		from = batch.Revision + 1
	}
	s.watchers.Lock()
	w.reading = 0
	s.watchers.Unlock()
	// A watch that starts in the future must not be told of an earlier revision.
	if withProgress && through >= w.after {
		return deliver(kv.Batch{Revision: through})
	}
	return nil
}

// scan returns the events of some keys from one revision on. It may stop short of through.
func (t *tables) scan(keys kv.Range, from, through int64) (kv.Batch, error) {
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
		if !keys.Contains(string(r.key)) {
			continue
		}
		event := kv.Event{Entry: *r.entry(), Deleted: r.isDeletion()}
		if !r.isCreation() {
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
