// Package bolt is a revisioned key-value store in one bbolt file.
//
// One goroutine writes: it commits whatever is queued in one transaction, publishes the new revision,
// and then replies. Reads and watches never look past the published revision, because bbolt shows a
// commit to readers before its last sync.
package bolt

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/kv"
)

// ErrClosed is the error of every call after Close.
var ErrClosed = errors.New("the store is closed")

// Options tunes a Store. A zero field stands for its default.
type Options struct {
	// FirstRevision is where a new file starts. By default it is the time in microseconds, so that
	// clients of a wiped store are not taken back in time.
	FirstRevision int64
	// CompactionInterval is how long history is kept at least. It is kept at most twice as long.
	CompactionInterval time.Duration
	// ProgressInterval is how often a watch that asked for progress hears of it.
	ProgressInterval time.Duration
	// Quota is the size of the pages in use from which creations are refused. By default there is none.
	Quota int64
	// Reserve is the disk space that the file holds on to, for the deletions that end a shortage.
	Reserve int64
	// ForCopy says that no client will be served.
	ForCopy bool
	Log     klog.Logger
}

// Store implements kv.Store.
type Store struct {
	db      *bbolt.DB
	lock    *os.File
	options Options

	// published and floor follow the durable position.
	published, floor atomic.Int64
	requests         chan *request
	watchers         watchers
	commits          kv.CommitMetrics
	space            *space

	// alive ends on Close or with a failed commit, and has that as its cause.
	alive      context.Context
	stop       context.CancelCauseFunc
	background sync.WaitGroup
}

var _ kv.Store = (*Store)(nil)

// Open locks dir and opens the store in it, creating both if need be.
// It refuses a damaged file, or one in a newer format, and leaves it as it is.
func Open(dir string, options Options) (*Store, error) {
	options.FirstRevision = cmp.Or(options.FirstRevision, time.Now().UnixMicro())
	options.CompactionInterval = cmp.Or(options.CompactionInterval, 5*time.Minute)
	options.ProgressInterval = cmp.Or(options.ProgressInterval, time.Minute)
	options.Quota = cmp.Or(options.Quota, math.MaxInt64)
	options.Reserve = cmp.Or(options.Reserve, defaultReserve)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path, wasServed := filepath.Join(dir, fileName), exists(filepath.Join(dir, lockFileName))
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	if !exists(path) {
		if err := createFile(path, wasServed, options); err != nil {
			return nil, errors.Join(err, lock.Close())
		}
	}
	db, err := openFile(path, options)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s := &Store{db: db, lock: lock, options: options, requests: make(chan *request, maxBatchRequests), commits: kv.NewCommitMetrics()}
	var at position
	err = db.View(func(tx *bbolt.Tx) (err error) {
		if at, err = decodePosition(tx.Bucket([]byte(metaBucket)).Get([]byte(positionKey))); err == nil {
			s.space, err = newSpace(tx, options)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close(), lock.Close())
	}
	s.published.Store(at.revision)
	s.floor.Store(at.floor)
	s.alive, s.stop = context.WithCancelCause(context.Background())
	s.background.Go(func() { s.stop(s.runWriter()) })
	s.background.Go(func() { s.stop(s.runCompactor()) })
	return s, nil
}

// Close waits for the commit in progress, and releases the directory.
func (s *Store) Close() error {
	s.stop(ErrClosed)
	s.background.Wait()
	return errors.Join(s.db.Close(), s.space.file.Close(), s.lock.Close())
}

// Done is closed once the store takes no more writes. Err then says why.
func (s *Store) Done() <-chan struct{} { return s.alive.Done() }

// Err is nil while the store works.
func (s *Store) Err() error { return context.Cause(s.alive) }

// Revision implements kv.Store.
func (s *Store) Revision() int64 { return s.published.Load() }

// CompactRevision implements kv.Store.
func (s *Store) CompactRevision() int64 { return s.floor.Load() }
