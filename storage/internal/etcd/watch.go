package etcd

import (
	"cmp"
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
	"k8s.io/apimachinery/pkg/util/wait"

	"sluice.dev/sluice/storage/internal/kv"
)

// errCaughtUp ends a watch of etcd whose reader can go on from the tail.
var errCaughtUp = errors.New("the watch has caught up")

// Watch implements kv.Store. It outlasts an outage of etcd. It cannot hold compaction back, which other processes do too.
func (s *Store) Watch(ctx context.Context, watch kv.Watch, deliver func(kv.Batch) error) error {
	if watch.After < s.CompactRevision() {
		return kv.ErrCompacted
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()
	c := s.tail.join(watch)
	defer s.tail.leave(c)
	for {
		batch, isBehind, isDue := s.tail.take(c)
		var err error
		switch {
		case isBehind:
			err = s.catchUp(ctx, c, deliver)
		case isDue:
			err = deliver(batch)
		default:
			select {
			case <-c.wake:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return cmp.Or(s.Err(), err)
		}
	}
}

// catchUp reads from etcd what the tail no longer has, or never had.
func (s *Store) catchUp(ctx context.Context, c *cursor, deliver func(kv.Batch) error) error {
	// A stream of its own gets progress whatever the others do, and without it a quiet range would never catch up.
	watcher := clientv3.NewWatcher(s.client)
	defer watcher.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _ = watcher.RequestProgress(streamOf(ctx)) }, 100*time.Millisecond)
	err := s.stream(ctx, watcher, c.Range, c.After, func(batch kv.Batch) error {
		if len(batch.Events) > 0 {
			if err := deliver(batch); err != nil {
				return err
			}
		}
		if s.tail.advance(c, batch.Revision) {
			return errCaughtUp
		}
		return nil
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return err
}

// streamOf makes a member that has lost its leader end the watch, and not fall silent. The client also tells
// its streams apart by this metadata, so all others are dropped.
func streamOf(ctx context.Context) context.Context {
	return clientv3.WithRequireLeader(metadata.NewOutgoingContext(ctx, nil))
}

// stream delivers etcd's events and progress, and resumes after any failure but a compaction.
func (s *Store) stream(ctx context.Context, watcher clientv3.Watcher, keys kv.Range, after int64, deliver func(kv.Batch) error) error {
	attempt := func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		// etcd reports no progress to a watch that starts past its newest revision.
		from := clientv3.WithRev(s.native(after))
		for response := range watcher.Watch(streamOf(ctx), s.key(keys.Start), clientv3.WithRange(s.key(keys.End)), from, clientv3.WithPrevKV()) {
			if response.CompactRevision != 0 {
				raise(&s.floor, s.end(response.CompactRevision))
				return kv.ErrCompacted
			} else if response.Err() != nil {
				return nil // The next attempt goes to another member.
			}
			batch, err := s.batchOf(response, after)
			if err == nil && batch.Revision >= after {
				after, err = batch.Revision, deliver(batch)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for {
		if err := attempt(); err != nil {
			return err
		}
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Store) batchOf(response clientv3.WatchResponse, after int64) (batch kv.Batch, _ error) {
	if len(response.Events) == 0 {
		return kv.Batch{Revision: s.reached(response.Header.Revision)}, nil
	}
	// etcd never splits a transaction. The header may be ahead of what a watch that catches up has been sent.
	batch.Revision = s.reached(response.Events[len(response.Events)-1].Kv.ModRevision)
	for _, native := range response.Events {
		event := kv.Event{Entry: s.entry(native.Kv), Deleted: native.Type == clientv3.EventTypeDelete}
		if event.Revision <= after {
			continue
		}
		if native.PrevKv != nil {
			event.Previous = new(s.entry(native.PrevKv))
		} else if !native.IsCreate() {
			raise(&s.floor, s.end(native.Kv.ModRevision))
			return batch, kv.ErrCompacted
		}
		batch.Events = append(batch.Events, event)
	}
	return batch, nil
}
