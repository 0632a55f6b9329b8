// Package storage keeps Kubernetes objects in one bbolt file, or in etcd. A small revisioned engine sits under
// Kubernetes' stock store, whose semantics it thereby inherits. It knows no Sluice type.
//
// Its exported names are for packages master and apiserver. Programs start Sluice through master.
package storage

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/bolt"
	"sluice.dev/sluice/storage/internal/etcdclient"
	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// objectPrefix holds API objects, each at a resource's prefix followed by [namespace/]name.
	objectPrefix = "/registry"
	// privatePrefix holds what no API serves.
	privatePrefix = "/private/"
)

// engine is all that differs between a file and etcd.
type engine interface {
	kv.Store
	kv.Snapshotter
	Compact(ctx context.Context, revision int64) error
	Collectors() []prometheus.Collector
	// Done is closed once it takes no more writes, and Err then says why.
	Done() <-chan struct{}
	Err() error
	Close() error
}

// Store is an open database.
type Store struct {
	engine engine
	shared bool
	// etcd is the engine as the stock store sees it.
	etcd       *kubernetes.Client
	decoded    decoded
	lastBackup prometheus.Gauge
}

// Options tunes a Store. A zero field stands for its default.
type Options struct {
	// Quota is the size in bytes from which creations are refused. By default there is none.
	Quota int64
	// CompactionInterval is how long history is kept at least, unless room is short.
	CompactionInterval time.Duration
	Log                klog.Logger
}

// Open locks dir and opens the database in it, creating both if need be.
// It refuses a damaged database, or one in a newer format, and leaves it as it is.
func Open(dir string) (*Store, error) { return Options{}.Open(dir) }

// Open is the function of that name, with these options.
func (o Options) Open(dir string) (*Store, error) {
	engine, err := bolt.Open(dir, bolt.Options{Quota: o.Quota, CompactionInterval: o.CompactionInterval, Log: o.Log})
	if err != nil {
		return nil, err
	}
	return newStore(engine), nil
}

func newStore(e engine) *Store {
	return &Store{engine: fenced{e}, etcd: etcdclient.New(fenced{e}), lastBackup: newLastBackupGauge()}
}

// Exists reports whether a data directory has a database.
func Exists(dir string) bool { return bolt.Exists(dir) == nil }

// Shared reports whether other processes may write to the store too.
func (s *Store) Shared() bool { return s.shared }

// Run closes the store when ctx ends. It returns sooner, with the cause, if the disk fails a write,
// or if the database in etcd is wiped or replaced.
func (s *Store) Run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return s.engine.Close()
	case <-s.engine.Done():
		_ = s.engine.Close() // The failed write is what needs reporting.
		return s.engine.Err()
	}
}

// Revision is the resource version of the newest durable write that this process knows of.
func (s *Store) Revision() int64 { return s.engine.Revision() }

// Sync returns a revision that has every write which any process has had acknowledged.
func (s *Store) Sync(ctx context.Context) (revision int64, _ error) {
	page, err := s.engine.Read(ctx, kv.Query{Range: kv.Key(epochKey), CountOnly: true})
	return page.Revision, err
}

// LoadOrCreate returns a value that no API serves. If there is none, it stores the result of create.
// Concurrent callers get the same value.
func (s *Store) LoadOrCreate(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error) {
	key := privatePrefix + name
	page, err := s.engine.Read(ctx, kv.Query{Range: kv.Key(key)})
	if err != nil {
		return nil, err
	}
	if len(page.Entries) > 0 {
		return page.Entries[0].Value, nil
	}
	value, err := create()
	if err != nil {
		return nil, err
	}
	outcome, err := s.engine.Write(ctx, kv.Write{Key: key, Value: value, Essential: true})
	if err != nil {
		return nil, err
	}
	if !outcome.Applied {
		return outcome.Current.Value, nil
	}
	return value, nil
}

// Replace stores a new value in place of one that LoadOrCreate has returned. It fails if that has changed since.
func (s *Store) Replace(ctx context.Context, name string, old, value []byte) error {
	key := privatePrefix + name
	page, err := s.engine.Read(ctx, kv.Query{Range: kv.Key(key)})
	if err != nil {
		return err
	}
	if len(page.Entries) > 0 && bytes.Equal(page.Entries[0].Value, old) {
		outcome, err := s.engine.Write(ctx, kv.Write{Key: key, Value: value, Expect: page.Entries[0].Revision, Essential: true})
		if err != nil || outcome.Applied {
			return err
		}
	}
	return fmt.Errorf("%s has changed since it was read", name)
}

// WithQueued returns a context whose writes call queued once they have their place, before they are
// durable. A value that is queued after that gets a later revision, and can still share the commit.
func WithQueued(ctx context.Context, queued func()) context.Context {
	return etcdclient.WithQueued(ctx, queued)
}
