package storage

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// epochKey belongs to the processes that run, so no backup or copy has it.
	epochKey    = "/epoch"
	followDelay = 250 * time.Millisecond
)

// Epoch is one process's turn at deciding. A lease cannot stop a process that was paused and wakes up, but once a
// later epoch has begun, the store refuses every write of this one.
type Epoch struct {
	// Number rises with each epoch, and is 0 before the first.
	Number int64
	// Holder is what the process that began it has said of itself.
	Holder string
}

// BeginEpoch ends the one before. Whatever is read afterwards has all that the earlier ones will ever write.
func (s *Store) BeginEpoch(ctx context.Context, holder string) (Epoch, error) {
	for write := (kv.Write{Key: epochKey, Value: []byte(holder), Essential: true}); ; {
		outcome, err := s.engine.Write(ctx, write)
		if err != nil || outcome.Applied {
			return Epoch{Number: outcome.Revision, Holder: holder}, err
		}
		if write.Expect = 0; outcome.Current != nil {
			write.Expect = outcome.Current.Revision
		}
	}
}

type epochContextKey struct{}

// WithEpoch returns a context whose writes belong to an epoch, unless that is zero.
func WithEpoch(ctx context.Context, e Epoch) context.Context {
	if e.Number == 0 {
		return ctx
	}
	return context.WithValue(ctx, epochContextKey{}, kv.Guard{Key: epochKey, Revision: e.Number})
}

// fenced makes each write compare its epoch, if it has one, in the same transaction.
type fenced struct{ engine }

func (f fenced) Write(ctx context.Context, write kv.Write) (kv.Outcome, error) {
	write.Guard, _ = ctx.Value(epochContextKey{}).(kv.Guard)
	return f.engine.Write(ctx, write)
}

// CheckEpoch fails if a later one has begun, or if that cannot be known.
func (s *Store) CheckEpoch(ctx context.Context, e Epoch) error {
	page, err := s.engine.Read(ctx, kv.Query{Range: kv.Key(epochKey)})
	if err == nil && (len(page.Entries) == 0 || page.Entries[0].Revision != e.Number) {
		return kv.ErrSuperseded
	}
	return err
}

// FollowEpochs calls seen with the present epoch and then with later ones, until ctx ends. It may repeat one.
func (s *Store) FollowEpochs(ctx context.Context, seen func(Epoch)) {
	s.followKey(ctx, epochKey, func(entry kv.Entry) error {
		seen(Epoch{Number: entry.Revision, Holder: string(entry.Value)})
		return nil
	})
}

// Notify calls changed at first, and after any process has replaced a value of LoadOrCreate, until ctx ends.
// A call that fails is repeated.
func (s *Store) Notify(ctx context.Context, name string, changed func(context.Context) error) {
	s.followKey(ctx, privatePrefix+name, func(kv.Entry) error { return changed(ctx) })
}

func (s *Store) followKey(ctx context.Context, key string, seen func(kv.Entry) error) {
	follow := func() error {
		page, err := s.engine.Read(ctx, kv.Query{Range: kv.Key(key)})
		if err == nil && len(page.Entries) > 0 {
			err = seen(page.Entries[0])
		}
		if err != nil {
			return err
		}
		return s.engine.Watch(ctx, kv.Watch{Range: kv.Key(key), After: page.Revision}, func(batch kv.Batch) error {
			if len(batch.Events) == 0 {
				return nil
			}
			return seen(batch.Events[len(batch.Events)-1].Entry)
		})
	}
	// The cause is an outage or a compaction, which the engine and the requests report.
	wait.UntilWithContext(ctx, func(context.Context) { _ = follow() }, followDelay)
}

// IsPassing reports an error of the store that comes from an outage, or from the end of an epoch.
func IsPassing(err error) bool {
	return errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrSuperseded) || apierrors.IsServiceUnavailable(err)
}
