package history

import (
	"errors"
	"fmt"
)

// ErrQuotaPassed is a moment at which Workloads held more than their queue has.
var ErrQuotaPassed = errors.New("quota passed")

// Holding is what one Workload holds from some revision on: 0 while it waits, and once it has finished or is gone.
type Holding struct {
	Workload string
	Revision int64
	CPU      int64
}

// Queue is the history of one ClusterQueue.
type Queue struct {
	Quota int64
	// Views are each a list, followed by the events of a watch from that list's revision.
	Views [][]Holding
}

// Check fails if the Workloads have passed the quota at any revision that was seen.
func (q *Queue) Check() error {
	for _, view := range q.Views {
		held, total := map[string]int64{}, int64(0)
		for _, h := range view {
			total += h.CPU - held[h.Workload]
			if held[h.Workload] = h.CPU; total > q.Quota {
				return fmt.Errorf("%w: at revision %d, %v hold %d of %d", ErrQuotaPassed, h.Revision, held, total, q.Quota)
			}
		}
	}
	return nil
}
