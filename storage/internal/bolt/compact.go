package bolt

import (
	"context"
	"errors"
	"time"

	"sluice.dev/sluice/storage/internal/kv"
)

// sweepStep bounds how long a compaction can delay the writes that share its commit.
const sweepStep = 1000

// crowdedHistory is how long history is kept while room is short.
const crowdedHistory = time.Second

// runCompactor discards, at each interval, the history that was already there one interval earlier.
// It does not wait that long when room is short.
func (s *Store) runCompactor() error {
	ticker := time.NewTicker(s.options.CompactionInterval)
	defer ticker.Stop()
	for {
		seen := s.Revision()
		select {
		case <-ticker.C:
		case <-s.space.crowded:
			seen = s.Revision()
			select {
			case <-time.After(crowdedHistory):
			case <-s.Done():
			}
			ticker.Reset(s.options.CompactionInterval)
		case <-s.Done():
			return nil
		}
		if err := s.Compact(s.alive, seen); err != nil && !errors.Is(err, kv.ErrFull) {
			return err
		}
	}
}

// Compact discards what is needed only to read before a revision. The floor is raised first, so that a
// sweep that is cut short is invisible; the next compaction completes it.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	if revision > s.Revision() {
		return kv.ErrFutureRevision
	}
	revision = s.watchers.dispensable(revision)
	for step := int64(sweepStep); ; {
		var finished bool
		r, err := s.enqueue(ctx, 0, func(c *commit) error {
			c.floor = max(c.floor, revision)
			err := c.sweep(min(c.floor, c.swept+step))
			finished = c.swept == c.floor
			return err
		})
		if err == nil {
			err = s.await(ctx, r)
		}
		switch {
		case errors.Is(err, kv.ErrFull) && step > 1:
			// Removing records takes room too, for the copies of their pages.
			step /= 10
		case err != nil || finished:
			return err
		}
	}
}

// sweep removes what the records through a revision have superseded, and those that are deletions.
func (c *commit) sweep(through int64) error {
	for ; c.swept < through; c.swept++ {
		r, err := c.record(c.swept + 1)
		if err != nil {
			return err
		}
		if err := c.log.Delete(encodeNumbers(r.previous)); err != nil {
			return err
		}
		if !r.isDeletion() {
			continue
		}
		if decodeHead(c.keys.Get(r.key)).revision == r.revision {
			if err := c.keys.Delete(r.key); err != nil {
				return err
			}
		}
		if err := c.log.Delete(encodeNumbers(r.revision)); err != nil {
			return err
		}
	}
	return nil
}
