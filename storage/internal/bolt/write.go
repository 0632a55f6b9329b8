package bolt

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	maxBatchRequests = 512
	maxBatchSize     = 4 << 20
	// unmapInterval is how many bytes are written, or read at once, before a call of unmapPages.
	unmapInterval = 4 << 20
)

// request is work for the writer, which may apply it again after a rollback.
// An error from apply means that the file cannot be trusted, unless it is kv.ErrFull or kv.ErrSuperseded and nothing was changed.
type request struct {
	apply func(*commit) error
	size  int
	// refusal may be read once done is closed.
	refusal error
	done    chan struct{}
}

// commit is one write transaction.
type commit struct {
	*tables
	// changed has the key of each revision that the commit adds.
	changed []string
	budget  budget
}

// Write implements kv.Store.
func (s *Store) Write(ctx context.Context, write kv.Write) (kv.Outcome, error) {
	if len(write.Key)+len(write.Value) > kv.MaxWriteSize || len(write.Key) > bbolt.MaxKeySize {
		return kv.Outcome{}, kv.ErrTooLarge
	}
	if write.Key == "" {
		return kv.Outcome{}, errors.New("the key is empty")
	}
	outcome, err := s.tryWrite(ctx, write)
	// Work that is under way is worth more than history. A creation waits for the compactor instead.
	if errors.Is(err, kv.ErrFull) && (write.Expect != 0 || write.Essential) && s.Compact(ctx, s.Revision()) == nil {
		write.Queued = nil
		return s.tryWrite(ctx, write)
	}
	return outcome, err
}

func (s *Store) tryWrite(ctx context.Context, write kv.Write) (kv.Outcome, error) {
	var outcome kv.Outcome
	r, err := s.enqueue(ctx, len(write.Key)+len(write.Value), func(c *commit) (err error) {
		outcome, err = c.compareAndSwap(write)
		return err
	})
	if err != nil {
		return kv.Outcome{}, err
	}
	if write.Queued != nil {
		write.Queued()
	}
	if err := s.await(ctx, r); err != nil {
		return kv.Outcome{}, err
	}
	return outcome, nil
}

func (s *Store) enqueue(ctx context.Context, size int, apply func(*commit) error) (*request, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r := &request{apply: apply, size: size, done: make(chan struct{})}
	select {
	case s.requests <- r:
		return r, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.Done():
		return nil, s.Err()
	}
}

func (s *Store) await(ctx context.Context, r *request) error {
	select {
	case <-r.done:
		return r.refusal
	case <-ctx.Done():
		return ctx.Err()
	case <-s.Done():
		return s.Err()
	}
}

// runWriter has no batching timer: requests gather by themselves while the previous commit syncs.
func (s *Store) runWriter() error {
	expiry := time.NewTimer(0)
	defer expiry.Stop()
	for written := 0; ; {
		var batch []*request
		select {
		case first := <-s.requests:
			batch = s.gather(first)
		case <-expiry.C:
		case <-s.Done():
			return nil
		}
		nextDeadline, err := s.store(batch)
		if err != nil {
			// After a failed sync nobody knows what the disk holds, so no later write may build on it.
			return fmt.Errorf("writing %s: %w", s.db.Path(), err)
		}
		// Refusals wait too: they may rest on a write of this batch.
		for _, r := range batch {
			close(r.done)
			written += r.size
		}
		if written >= unmapInterval {
			written = 0
			if err := s.db.View(unmapPages); err != nil {
				return err
			}
		}
		if nextDeadline.IsZero() {
			expiry.Stop()
		} else {
			expiry.Reset(time.Until(nextDeadline))
		}
	}
}

func (s *Store) gather(first *request) []*request {
	// A commit costs as much CPU as several writes. If other goroutines wait for a processor, let them add theirs.
	runtime.Gosched()
	batch, size := []*request{first}, first.size
	for len(batch) < maxBatchRequests && size < maxBatchSize && len(s.requests) > 0 {
		next := <-s.requests
		batch, size = append(batch, next), size+next.size
	}
	return batch
}

// store commits a batch, or as much of it as there is room for. It returns when the next key expires.
func (s *Store) store(batch []*request) (nextDeadline time.Time, err error) {
	if err := s.space.provide(); err != nil {
		return nextDeadline, err
	}
	nextDeadline, err = s.commit(batch, true)
	if !isOutOfRoom(err) {
		return nextDeadline, err
	}
	// Large neighbours are copied with a record, so a commit can need more than the reserve.
	for errors.Is(err, bolterrors.ErrMaxSizeReached) {
		if err = s.space.grow(max(s.space.reserve, 1<<20)); err == nil {
			nextDeadline, err = s.commit(batch, true)
		}
	}
	if !isOutOfRoom(err) {
		return nextDeadline, err
	}
	for _, r := range batch {
		if _, err := s.commit([]*request{r}, false); isOutOfRoom(err) {
			r.refusal = errDiskFull
		} else if err != nil {
			return nextDeadline, err
		}
	}
	return time.Now().Add(crowdedHistory), nil
}

// commit applies a batch in one transaction, with or without the expiry that is due.
func (s *Store) commit(batch []*request, withExpiry bool) (nextDeadline time.Time, err error) {
	began := time.Now()
	s.db.MaxSize = int(s.space.allocated)
	tx, err := s.db.Begin(true)
	if err != nil {
		return nextDeadline, err
	}
	defer tx.Rollback() //nolint:errcheck // It fails only if the transaction has been committed.
	t, err := openTables(tx)
	if err != nil {
		return nextDeadline, err
	}
	// The log only grows at its end, so its pages need no room for inserts.
	t.log.FillPercent = 0.9
	c, before := &commit{tables: t, budget: s.space.budget(t.swept < t.revision)}, t.position
	for _, r := range batch {
		if r.refusal = r.apply(c); r.refusal != nil && !errors.Is(r.refusal, kv.ErrFull) && !errors.Is(r.refusal, kv.ErrSuperseded) {
			return nextDeadline, r.refusal
		}
	}
	if withExpiry {
		if nextDeadline, err = c.expire(time.Now()); err != nil {
			return nextDeadline, err
		}
	}
	if c.position != before {
		if err := c.meta.Put([]byte(positionKey), c.encode()); err != nil {
			return nextDeadline, err
		}
		if err := tx.Commit(); err != nil {
			return nextDeadline, err
		}
		s.floor.Store(c.floor)
		s.publish(before.revision+1, c.changed)
		s.commits.Observe(began, len(c.changed))
		if err := s.db.View(s.space.measure); err != nil {
			return nextDeadline, err
		}
	}
	s.space.review(c.swept < c.revision)
	return nextDeadline, nil
}

func (c *commit) compareAndSwap(write kv.Write) (kv.Outcome, error) {
	if g := write.Guard; g.Key != "" && decodeHead(c.keys.Get([]byte(g.Key))) != (head{revision: g.Revision}) {
		return kv.Outcome{}, kv.ErrSuperseded
	}
	key := []byte(write.Key)
	h := decodeHead(c.keys.Get(key))
	next := record{key: key, value: write.Value, previous: h.revision, created: c.revision + 1}
	if !write.Expires.IsZero() {
		next.expires = write.Expires.UnixMilli()
	}
	if h.deleted {
		if write.Expect != 0 || write.Delete {
			return kv.Outcome{Revision: c.revision}, nil
		}
		if err := c.budget.spend(write, nil); err != nil {
			return kv.Outcome{}, err
		}
	} else {
		current, err := c.record(h.revision)
		if err != nil {
			return kv.Outcome{}, err
		}
		if write.Expect != current.revision {
			return kv.Outcome{Revision: c.revision, Current: current.entry()}, nil
		}
		if err := c.budget.spend(write, &current); err != nil {
			return kv.Outcome{}, err
		}
		if current.expires != 0 {
			if err := c.expiry.Delete(current.expiryKey()); err != nil {
				return kv.Outcome{}, err
			}
		}
		next.created = current.created
	}
	if write.Delete {
		next = record{key: key, previous: h.revision}
	}
	c.revision++
	next.revision = c.revision
	c.changed = append(c.changed, write.Key)
	return kv.Outcome{Applied: true, Revision: next.revision}, c.insert(next)
}

func (c *commit) insert(r record) error {
	if r.expires != 0 {
		if err := c.expiry.Put(r.expiryKey(), nil); err != nil {
			return err
		}
	}
	if err := c.log.Put(encodeNumbers(r.revision), r.encode()); err != nil {
		return err
	}
	return c.keys.Put(r.key, head{revision: r.revision, deleted: r.isDeletion()}.encode())
}

// expire deletes keys whose time has come, as any other deletion would. It returns the next deadline,
// which has passed already if there were too many for one commit.
func (c *commit) expire(now time.Time) (time.Time, error) {
	for deleted := 0; ; deleted++ {
		first, _ := c.expiry.Cursor().First()
		if first == nil {
			return time.Time{}, nil
		}
		deadline := time.UnixMilli(numberAt(first, 0))
		if deadline.After(now) || deleted == maxBatchRequests {
			return deadline, nil
		}
		r, err := c.record(numberAt(first, 1))
		if err != nil {
			return time.Time{}, err
		}
		if _, err := c.compareAndSwap(kv.Write{Key: string(r.key), Delete: true, Expect: r.revision}); errors.Is(err, kv.ErrFull) {
			return now.Add(crowdedHistory), nil
		} else if err != nil {
			return time.Time{}, err
		}
	}
}
