package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

func open(t testing.TB, dir string, options Options) *Store {
	options.Reserve = cmp.Or(options.Reserve, 256<<10)
	s, err := Open(dir, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() }) // Tests that reopen have closed it already.
	return s
}

func write(t testing.TB, s *Store, w kv.Write) int64 {
	outcome, err := s.Write(t.Context(), w)
	require.NoError(t, err)
	require.True(t, outcome.Applied)
	return outcome.Revision
}

// watchThrough returns the events of a watch up to and with one revision, which must be of its range.
func watchThrough(t *testing.T, s *Store, watch kv.Watch, through int64) (events []kv.Event, err error) {
	reached := errors.New("reached")
	err = s.Watch(t.Context(), watch, func(batch kv.Batch) error {
		events = append(events, batch.Events...)
		if batch.Revision >= through {
			return reached
		}
		return nil
	})
	if errors.Is(err, reached) {
		return events, nil
	}
	return events, err
}

// model is the store as plain maps, one for each revision from 1 on.
type model struct {
	states []map[string]kv.Entry
	events []kv.Event
	floor  int64
}

func (m *model) revision() int64 { return int64(len(m.states)) }

func (m *model) write(w kv.Write) kv.Outcome {
	state := maps.Clone(m.states[m.revision()-1])
	var current *kv.Entry
	if entry, ok := state[w.Key]; ok {
		current = &entry
	}
	if state[w.Key].Revision != w.Expect || w.Delete && current == nil {
		return kv.Outcome{Revision: m.revision(), Current: current}
	}
	entry := kv.Entry{Key: w.Key, Value: w.Value, CreateRevision: m.revision() + 1, Revision: m.revision() + 1}
	if current != nil {
		entry.CreateRevision = current.CreateRevision
	}
	state[w.Key] = entry
	if w.Delete {
		delete(state, w.Key)
		entry.Value, entry.CreateRevision = []byte{}, 0
	}
	m.states, m.events = append(m.states, state), append(m.events, kv.Event{Entry: entry, Deleted: w.Delete, Previous: current})
	return kv.Outcome{Applied: true, Revision: m.revision()}
}

func TestAgreesWithModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			s, m := open(t, dir, Options{FirstRevision: 1}), &model{states: []map[string]kv.Entry{{}}, floor: 1}
			for step := range 400 {
				at := max(1, m.floor-2) + random.Int64N(m.revision()-max(1, m.floor-2)+1)
				switch choice := random.IntN(40); {
				case choice == 0:
					require.NoError(t, s.Close())
					s = open(t, dir, Options{})
				case choice == 1:
					require.NoError(t, s.Compact(t.Context(), at))
					m.floor = max(m.floor, at)
				case choice < 6:
					checkWatch(t, s, m, at)
				case choice < 18:
					checkRead(t, s, m, at, random.Int64N(4))
				default:
					w := kv.Write{Key: fmt.Sprint("/k/", random.IntN(6)), Value: fmt.Append(nil, step), Delete: random.IntN(3) == 0}
					if random.IntN(5) > 0 {
						w.Expect = m.states[m.revision()-1][w.Key].Revision
					}
					outcome, err := s.Write(t.Context(), w)
					require.NoError(t, err)
					require.Equal(t, m.write(w), outcome)
				}
			}
			require.NoError(t, s.Compact(t.Context(), m.revision()))
			live := len(m.states[m.revision()-1])
			require.NoError(t, s.view(func(tables *tables) error {
				assert.Equal(t, live, tables.log.Stats().KeyN, "compaction leaves one record for each live key")
				assert.Equal(t, live, tables.keys.Stats().KeyN)
				return nil
			}))
		})
	}
}

func checkRead(t *testing.T, s *Store, m *model, at, limit int64) {
	page, err := s.Read(t.Context(), kv.Query{Range: kv.Prefix("/k/"), Revision: at, Limit: limit})
	if at < m.floor {
		require.ErrorIs(t, err, kv.ErrCompacted)
		return
	}
	require.NoError(t, err)
	state := m.states[at-1]
	want := kv.Page{Count: int64(len(state)), Revision: m.revision()}
	for i, key := range slices.Sorted(maps.Keys(state)) {
		if limit == 0 || int64(i) < limit {
			want.Entries = append(want.Entries, state[key])
		}
	}
	require.Equal(t, want, page)
}

func checkWatch(t *testing.T, s *Store, m *model, after int64) {
	if after == m.revision() {
		return
	}
	events, err := watchThrough(t, s, kv.Watch{Range: kv.Prefix("/k/"), After: after}, m.revision())
	if after < m.floor {
		require.ErrorIs(t, err, kv.ErrCompacted)
		return
	}
	require.NoError(t, err)
	require.Equal(t, m.events[after-1:], events)
}

func TestQueuedWritesKeepTheirOrderAndShareACommit(t *testing.T) {
	s := open(t, t.TempDir(), Options{FirstRevision: 1})
	// Holding bbolt's write lock stands in for a slow sync.
	slow, err := s.db.Begin(true)
	require.NoError(t, err)
	before := slow.ID()
	var writers sync.WaitGroup
	for i := range int64(100) {
		queued := make(chan struct{})
		writers.Go(func() {
			outcome, err := s.Write(t.Context(), kv.Write{Key: fmt.Sprint(i), Queued: func() { close(queued) }})
			assert.NoError(t, err)
			assert.Equal(t, i+2, outcome.Revision)
		})
		<-queued
	}
	require.NoError(t, slow.Rollback())
	writers.Wait()
	require.NoError(t, s.db.View(func(tx *bbolt.Tx) error {
		assert.LessOrEqual(t, tx.ID(), before+1, "one commit for the write that waited, and one for the rest")
		return nil
	}))
}

func TestLiveWatchSeesEveryConcurrentWriteOnce(t *testing.T) {
	const writers, each = 8, 200
	s := open(t, t.TempDir(), Options{FirstRevision: 1})
	for w := range writers {
		go func() {
			for i := range each {
				_, err := s.Write(context.Background(), kv.Write{Key: fmt.Sprint("/k/", w, "/", i)})
				if !errors.Is(err, ErrClosed) {
					assert.NoError(t, err)
				}
			}
		}()
	}
	events, err := watchThrough(t, s, kv.Watch{Range: kv.Prefix("/k/"), After: 1}, 1+writers*each)
	require.NoError(t, err)
	require.Len(t, events, writers*each)
	for i, event := range events {
		require.EqualValues(t, i+2, event.Revision)
	}
}

func TestQuietWatchOutlivesCompaction(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	after := s.Revision()
	write(t, s, kv.Write{Key: "/quiet/first"})
	batches, ended := make(chan kv.Batch, 2), make(chan error, 1)
	go func() {
		ended <- s.Watch(t.Context(), kv.Watch{Range: kv.Prefix("/quiet/"), After: after}, func(batch kv.Batch) error {
			batches <- batch
			return nil
		})
	}()
	<-batches
	require.NoError(t, s.Compact(t.Context(), write(t, s, kv.Write{Key: "/busy"})))
	write(t, s, kv.Write{Key: "/quiet/second"})
	select {
	case batch := <-batches:
		require.Equal(t, "/quiet/second", batch.Events[0].Key)
	case err := <-ended:
		t.Fatal(err)
	}
}

func TestCompactsByItself(t *testing.T) {
	s := open(t, t.TempDir(), Options{CompactionInterval: time.Millisecond})
	revision := write(t, s, kv.Write{Key: "a"})
	require.Eventually(t, func() bool { return s.CompactRevision() == revision }, time.Minute, time.Millisecond)
}

func TestExpirySurvivesRestartAndYieldsToALaterWrite(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, Options{})
	deadline := time.Now().Add(time.Second)
	write(t, s, kv.Write{Key: "/kept", Expect: write(t, s, kv.Write{Key: "/kept", Expires: deadline})})
	last := write(t, s, kv.Write{Key: "/expiring", Expires: deadline})
	require.NoError(t, s.Close())

	s = open(t, dir, Options{})
	events, err := watchThrough(t, s, kv.Watch{Range: kv.Prefix("/"), After: last}, last+1)
	require.NoError(t, err)
	require.Len(t, events, 1)
	require.Equal(t, "/expiring", events[0].Key)
	require.True(t, events[0].Deleted)
	require.False(t, time.Now().Before(deadline.Truncate(time.Millisecond)))
}

func TestNewStoreStartsAfterAWipedOne(t *testing.T) {
	last := write(t, open(t, t.TempDir(), Options{}), kv.Write{Key: "a"})
	s := open(t, t.TempDir(), Options{})
	require.Greater(t, s.Revision(), last)
	_, err := watchThrough(t, s, kv.Watch{Range: kv.Prefix(""), After: last}, last+1)
	require.ErrorIs(t, err, kv.ErrCompacted, "a client of the old store must list again")
}

func TestOversizedWriteIsRefusedAlone(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	_, err := s.Write(t.Context(), kv.Write{Key: "a", Value: make([]byte, kv.MaxWriteSize)})
	require.ErrorIs(t, err, kv.ErrTooLarge)
	write(t, s, kv.Write{Key: "a", Value: make([]byte, kv.MaxWriteSize-1)})
}

func TestFailedCommitIsNotAcknowledgedAndStopsTheStore(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, Options{})
	last := write(t, s, kv.Write{Key: "a"})
	require.NoError(t, s.space.file.Close())
	_, err := s.Write(t.Context(), kv.Write{Key: "b", Value: make([]byte, 1<<20)})
	for i := 0; err == nil; i++ {
		last = s.Revision()
		_, err = s.Write(t.Context(), kv.Write{Key: fmt.Sprint(i), Value: make([]byte, 1<<20)})
		require.Less(t, i, 100)
	}
	require.ErrorContains(t, err, fileName)
	<-s.Done()
	require.ErrorIs(t, s.Close(), os.ErrClosed)
	require.Equal(t, last, open(t, dir, Options{}).Revision())
}

func BenchmarkWrite(b *testing.B) {
	for _, parallelism := range []int{1, 32} {
		b.Run(fmt.Sprint("writersPerCore=", parallelism), func(b *testing.B) {
			s, value := open(b, b.TempDir(), Options{}), make([]byte, 2048)
			b.SetParallelism(parallelism)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					_, err := s.Write(b.Context(), kv.Write{Key: fmt.Sprint(rand.Int64()), Value: value})
					assert.NoError(b, err)
				}
			})
		})
	}
}
