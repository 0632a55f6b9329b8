package bolt

import (
	"context"
	"time"

	"sluice.dev/sluice/storage/internal/kv"
)

// sweepStep bounds how long a compaction can delay the writes that share its commit.
const sweepStep = 1000

// runCompactor discards, at each interval, the history that was already there one interval earlier.
func (s *Store) runCompactor() error {
	ticker := time.NewTicker(s.options.CompactionInterval)
	defer ticker.Stop()
	for {
		seen := s.Revision()
		select {
		case <-ticker.C:
		case <-s.Done():
			return nil
		}
		if err := s.Compact(s.alive, seen); err != nil {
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
	for finished := false; !finished; {
		r, err := s.enqueue(ctx, 0, func(c *commit) error {
			c.floor = max(c.floor, revision)
			err := c.sweep(min(c.floor, c.swept+sweepStep))
			finished = c.swept == c.floor
			return err
		})
		if err != nil {
			return err
		}
		if err := s.await(ctx, r); err != nil {
			return err
		}
	}
	return nil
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
