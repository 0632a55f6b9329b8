package bolt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// maxWriteSize is etcd's limit on a request, so that any stored data could move there.
	maxWriteSize = 1536 << 10

	maxBatchRequests = 512
	maxBatchSize     = 4 << 20
)

// request is work for the writer. An error from apply means that the file cannot be trusted.
type request struct {
	apply func(*commit) error
	size  int
	done  chan struct{}
}

// commit is one write transaction.
type commit struct {
	*tables
	// changed has the key of each revision that the commit adds.
	changed []string
}

// Write implements kv.Store.
func (s *Store) Write(ctx context.Context, write kv.Write) (kv.Outcome, error) {
	size := len(write.Key) + len(write.Value)
	if size > maxWriteSize || len(write.Key) > bbolt.MaxKeySize {
		return kv.Outcome{}, kv.ErrTooLarge
	}
	if write.Key == "" {
		return kv.Outcome{}, errors.New("the key is empty")
	}
	var outcome kv.Outcome
	r, err := s.enqueue(ctx, size, func(c *commit) (err error) {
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
		return nil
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
	for {
		var batch []*request
		select {
		case first := <-s.requests:
			batch = s.gather(first)
		case <-expiry.C:
		case <-s.Done():
			return nil
		}
		nextDeadline, err := s.commit(batch)
		if err != nil {
			// After a failed sync nobody knows what the disk holds, so no later write may build on it.
			return fmt.Errorf("writing %s: %w", s.db.Path(), err)
		}
		if nextDeadline.IsZero() {
			expiry.Stop()
		} else {
			expiry.Reset(time.Until(nextDeadline))
		}
	}
}

func (s *Store) gather(first *request) []*request {
	batch, size := []*request{first}, first.size
	for len(batch) < maxBatchRequests && size < maxBatchSize && len(s.requests) > 0 {
		next := <-s.requests
		batch, size = append(batch, next), size+next.size
	}
	return batch
}

// commit applies a batch and any expiry that is due. It returns when the next key expires.
func (s *Store) commit(batch []*request) (nextDeadline time.Time, err error) {
	began := time.Now()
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
	c, before := &commit{tables: t}, t.position
	for _, r := range batch {
		if err := r.apply(c); err != nil {
			return nextDeadline, err
		}
	}
	if nextDeadline, err = c.expire(time.Now()); err != nil {
		return nextDeadline, err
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
		s.commits.duration.Observe(time.Since(began).Seconds())
		s.commits.writes.Observe(float64(len(c.changed)))
	}
	// Refusals wait too: they may rest on a write of this batch.
	for _, r := range batch {
		close(r.done)
	}
	return nextDeadline, nil
}

func (c *commit) compareAndSwap(write kv.Write) (kv.Outcome, error) {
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
	} else {
		current, err := c.record(h.revision)
		if err != nil {
			return kv.Outcome{}, err
		}
		if write.Expect != current.revision {
			return kv.Outcome{Revision: c.revision, Current: current.entry()}, nil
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
		if _, err := c.compareAndSwap(kv.Write{Key: string(r.key), Delete: true, Expect: r.revision}); err != nil {
			return time.Time{}, err
		}
	}
}
