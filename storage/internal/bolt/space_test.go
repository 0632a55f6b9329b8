package bolt

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/storage/internal/kv"
)

// fill creates keys until one is refused, and returns their revisions.
func fill(t *testing.T, s *Store, want string) map[string]int64 {
	revisions := map[string]int64{}
	for i := range 10_000 {
		key := fmt.Sprint("/k/", i)
		outcome, err := s.Write(t.Context(), kv.Write{Key: key, Value: make([]byte, 3000)})
		if err != nil {
			require.ErrorIs(t, err, kv.ErrFull)
			require.ErrorContains(t, err, want)
			return revisions
		}
		revisions[key] = outcome.Revision
	}
	t.Fatal("no creation was refused")
	return nil
}

// finishAndDelete writes three times as much as the keys hold, and then expects room.
func finishAndDelete(t *testing.T, s *Store, revisions map[string]int64) {
	for key, revision := range revisions {
		_, err := s.Write(t.Context(), kv.Write{Key: key, Expect: revision, Value: make([]byte, 30_000)})
		require.ErrorIs(t, err, kv.ErrFull, "growing a key is creating")
		break
	}
	write(t, s, kv.Write{Key: "/essential", Essential: true})
	for i := range 3 {
		for key, revision := range revisions {
			revisions[key] = write(t, s, kv.Write{Key: key, Expect: revision, Value: make([]byte, 3001+i)})
		}
	}
	for key, revision := range revisions {
		write(t, s, kv.Write{Key: key, Expect: revision, Delete: true})
	}
	require.Eventually(t, func() bool {
		_, err := s.Write(t.Context(), kv.Write{Key: "/again"})
		return err == nil && !s.space.full.Load()
	}, time.Minute, 10*time.Millisecond)
}

func TestQuotaRefusesCreationsAndRecovers(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir(), Options{Quota: 512 << 10})
	revisions := fill(t, s, "quota of 512Ki")
	require.Greater(t, len(revisions), 100)
	require.True(t, s.space.full.Load())
	outcome, err := s.Write(t.Context(), kv.Write{Key: "/k/0"})
	require.NoError(t, err)
	require.NotNil(t, outcome.Current, "a key that exists is said to exist")
	finishAndDelete(t, s, revisions)
}

func TestFullDiskRefusesCreationsAndRecovers(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	s := open(t, t.TempDir(), Options{Reserve: 1 << 20})
	for i := range 100 {
		write(t, s, kv.Write{Key: fmt.Sprint("/old/", i), Value: make([]byte, 3000)})
	}
	r, err := s.enqueue(t.Context(), 0, func(*commit) error {
		s.space.file, full = full, s.space.file
		return nil
	})
	require.NoError(t, errors.Join(err, s.await(t.Context(), r), full.Close()))
	revisions := fill(t, s, "the disk has no room")
	page, err := s.Read(t.Context(), kv.Query{Range: kv.Prefix("/old/")})
	require.NoError(t, err)
	for _, entry := range page.Entries {
		revisions[entry.Key] = entry.Revision
	}
	finishAndDelete(t, s, revisions)

	_, err = s.Write(t.Context(), kv.Write{Key: "/huge", Value: make([]byte, kv.MaxWriteSize-10), Essential: true})
	require.ErrorIs(t, err, kv.ErrFull, "a commit that outgrows the file is refused, and the store lives on")
	write(t, s, kv.Write{Key: "/small"})
}

// It reopens the file all along, so it also shows that no tree that bbolt builds is taken for a damaged one.
func TestFileLevelsOffUnderChurn(t *testing.T) {
	t.Parallel()
	random, dir, revisions := rand.New(rand.NewPCG(1, 0)), t.TempDir(), map[string]int64{}
	var sizes []int64
	for range 24 {
		s := open(t, dir, Options{})
		seen := s.Revision()
		for range 5 {
			r, err := s.enqueue(t.Context(), 0, func(c *commit) error {
				for range 100 {
					key := fmt.Sprintf("/k/%0200d", random.IntN(1000))
					w := kv.Write{Key: key, Expect: revisions[key], Value: make([]byte, random.IntN(3000)), Delete: revisions[key] != 0 && random.IntN(2) == 0}
					outcome, err := c.compareAndSwap(w)
					if revisions[key] = outcome.Revision; err != nil {
						return err
					} else if w.Delete {
						delete(revisions, key)
					}
				}
				return nil
			})
			require.NoError(t, errors.Join(err, s.await(t.Context(), r)))
		}
		require.NoError(t, errors.Join(s.Compact(t.Context(), seen), s.Close()))
		info, err := os.Stat(filepath.Join(dir, fileName))
		require.NoError(t, err)
		sizes = append(sizes, info.Size())
	}
	require.LessOrEqual(t, sizes[23], sizes[11]*5/4, "%d", sizes)
}

func TestCompactionWaitsForAWatchThatKeepsHistory(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	first := write(t, s, kv.Write{Key: "a"})
	batches := make(chan kv.Batch)
	go s.Watch(t.Context(), kv.Watch{Range: kv.Prefix(""), After: first - 1, KeepsHistory: true}, func(batch kv.Batch) error { //nolint:errcheck // It ends with the test.
		batches <- batch
		batches <- batch
		return nil
	})
	<-batches
	second := write(t, s, kv.Write{Key: "b"})
	require.NoError(t, s.Compact(t.Context(), second))
	require.Less(t, s.CompactRevision(), second)
	<-batches
	require.Equal(t, second, (<-batches).Revision)
	<-batches
	require.Eventually(t, func() bool { return s.Compact(t.Context(), second) == nil && s.CompactRevision() == second }, time.Minute, time.Millisecond)
}
