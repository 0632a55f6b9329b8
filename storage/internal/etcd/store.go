// Package etcd is a revisioned key-value store under one prefix of etcd, which several processes may share.
//
// One goroutine writes: it sends whatever is queued as one transaction, in which each write has a comparison and a
// revision of its own. layout.go says how.
package etcd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/kv"
)

// presenceLifetime is how long a replica that has died counts as running.
const presenceLifetime = 15 * time.Second

var errClosed = errors.New("the store is closed")

// Options tunes a Store. A zero field stands for its default.
type Options struct {
	// FirstRevision is about where a new database starts. By default it is the time in microseconds, so that
	// clients of a wiped store are not taken back in time.
	FirstRevision int64
	// CompactionInterval is how long history is kept at least, unless another user of the same etcd compacts it.
	CompactionInterval time.Duration
	// ProgressInterval is how often a watch that asked for progress hears of it.
	ProgressInterval time.Duration
	Log              klog.Logger
}

// Store implements kv.Store.
type Store struct {
	layout
	config Config
	client *clientv3.Client
	origin origin
	// opened is etcd's revision at OpenUnused.
	opened int64

	// newest and floor are what this process has learnt. Other replicas move both.
	newest, floor atomic.Int64
	requests      chan *request
	leases        leases
	tail          tail
	commits       kv.CommitMetrics

	// alive ends on Close, or when the database is gone, and has that as its cause.
	alive      context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

var _ kv.Store = (*Store)(nil)

func newStore(ctx context.Context, config Config) (*Store, error) {
	client, err := config.connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &Store{layout: layout{prefix: config.Prefix}, config: config, client: client, requests: make(chan *request, 8*stride), commits: kv.NewCommitMetrics()}
	s.alive, s.stop = context.WithCancelCause(context.Background())
	return s, nil
}

// Open joins the database under a prefix as one of its replicas. It makes one there if the prefix is empty.
func Open(ctx context.Context, config Config, options Options) (*Store, error) {
	s, err := newStore(ctx, config)
	if err != nil {
		return nil, err
	}
	present := &presence{key: s.prefix + replicasFolder + rand.Text()}
	if err = s.join(ctx, options.FirstRevision); err == nil {
		err = s.renew(ctx, present)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.tail.start(s.Revision())
	interval := cmp.Or(options.CompactionInterval, 5*time.Minute)
	s.background.Go(s.runWriter)
	s.background.Go(func() { s.runTail(options.Log) })
	s.background.Go(func() { s.runPresence(present) })
	s.background.Go(func() { s.runCompactor(interval, options.Log) })
	// Progress also keeps the place of a quiet watch ahead of compaction.
	s.background.Go(func() { s.every(cmp.Or(options.ProgressInterval, min(time.Minute, interval/2)), s.RequestProgress) })
	return s, nil
}

// Close does not wait for the writes under way, whose outcome is then unknown.
func (s *Store) Close() error {
	s.stop(errClosed)
	s.background.Wait()
	if err := s.client.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Done is closed once the store takes no more writes. Err then says why. An outage of etcd does not close it.
func (s *Store) Done() <-chan struct{} { return s.alive.Done() }

// Err is nil while the store is open.
func (s *Store) Err() error { return context.Cause(s.alive) }

// Revision implements kv.Store.
func (s *Store) Revision() int64 { return s.newest.Load() }

// CompactRevision implements kv.Store.
func (s *Store) CompactRevision() int64 { return s.floor.Load() }

func raise(number *atomic.Int64, to int64) {
	for old := number.Load(); old < to && !number.CompareAndSwap(old, to); {
		old = number.Load()
	}
}

// reached notes one of etcd's revisions, and returns its end.
func (s *Store) reached(native int64) int64 {
	raise(&s.newest, s.end(native))
	return s.end(native)
}

func (s *Store) every(interval time.Duration, step func()) {
	for ticks := time.Tick(interval); ; step() {
		select {
		case <-ticks:
		case <-s.Done():
			return
		}
	}
}

// runCompactor discards, at each interval, the history that was already there one interval earlier.
// Every replica does, which takes no agreement and keeps no less.
func (s *Store) runCompactor(interval time.Duration, log klog.Logger) {
	seen := s.Revision()
	s.every(interval, func() {
		if err := s.Compact(s.alive, seen); err != nil && s.Err() == nil {
			log.Error(err, "Could not compact etcd's history; will try again")
		}
		seen = s.Revision()
	})
}

// Compact discards what is needed only to read before a revision, under every prefix of this etcd.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	if revision <= s.CompactRevision() {
		return nil
	}
	// That is the last of etcd's revisions that does not end after this one.
	native := s.native(revision+1) - 1
	_, err := call(ctx, rangeTimeout, func(ctx context.Context) (*clientv3.CompactResponse, error) { return s.client.Compact(ctx, native) })
	if err != nil && !errors.Is(err, kv.ErrCompacted) {
		return err
	}
	raise(&s.floor, revision)
	return nil
}

// presence is a key that exists while a replica runs, so that nobody copies a database that is in use.
type presence struct {
	key   string
	lease clientv3.LeaseID
}

func (s *Store) runPresence(p *presence) {
	// What fails is tried at the next turn, and requests report the outage.
	s.every(presenceLifetime/3, func() { _ = s.renew(s.alive, p) })
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	_, _ = s.client.Revoke(ctx, p.lease) // Otherwise it lapses.
}

func (s *Store) renew(ctx context.Context, p *presence) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if p.lease != clientv3.NoLease {
		if _, err := s.client.KeepAliveOnce(ctx, p.lease); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	granted, err := s.client.Grant(ctx, int64(presenceLifetime/time.Second))
	// A server must start on a full etcd, or nobody could read or delete anything.
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return nil
	} else if err != nil {
		return err
	}
	response, err := s.client.Txn(ctx).If(s.originIs(s.origin)).Then(clientv3.OpPut(p.key, "", clientv3.WithLease(granted.ID))).Commit()
	if err != nil {
		return err
	}
	if p.lease = granted.ID; !response.Succeeded {
		return s.errReplaced()
	}
	return nil
}

// Collectors returns the store's metrics, registered nowhere. Those of size are etcd's own.
func (s *Store) Collectors() []prometheus.Collector {
	return s.commits.Collectors(s, func() int { return len(s.requests) }, func() int {
		s.tail.Lock()
		defer s.tail.Unlock()
		return len(s.tail.cursors)
	})
}
