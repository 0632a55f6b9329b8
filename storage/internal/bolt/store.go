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
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

// ErrClosed is the error of every call after Close.
var ErrClosed = errors.New("the store is closed")

// Options tunes a Store. The zero value is right outside tests.
type Options struct {
	// FirstRevision is where a new file starts. By default it is the time in microseconds, so that
	// clients of a wiped store are not taken back in time.
	FirstRevision int64
	// CompactionInterval is how long history is kept at least. It is kept at most twice as long.
	CompactionInterval time.Duration
	// ProgressInterval is how often a watch that asked for progress hears of it.
	ProgressInterval time.Duration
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
	commits          commitMetrics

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
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	db, at, err := openFile(filepath.Join(dir, fileName), options.FirstRevision)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s := &Store{db: db, lock: lock, options: options, requests: make(chan *request, maxBatchRequests), commits: newCommitMetrics()}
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
	return errors.Join(s.db.Close(), s.lock.Close())
}

// Done is closed once the store takes no more writes. Err then says why.
func (s *Store) Done() <-chan struct{} { return s.alive.Done() }

// Err is nil while the store works.
func (s *Store) Err() error { return context.Cause(s.alive) }

// Revision implements kv.Store.
func (s *Store) Revision() int64 { return s.published.Load() }

// CompactRevision implements kv.Store.
func (s *Store) CompactRevision() int64 { return s.floor.Load() }
