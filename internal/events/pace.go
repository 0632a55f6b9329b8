package events

import (
	"sort"
	"time"
)

// pace lets a burst's Events follow the burst. Its numbers of Events are for each gatherTime.
type pace struct {
	// Events yield while they arrive at the rate of a burst, but none for longer than patience.
	burst    int
	patience time.Duration
	// least and most bound a batch.
	least, most int
}

// batchSize is how many of the backlog's Events to write now, given how many have arrived since the last batch.
func (p pace) batchSize(backlog []occurrence, arrived int) int {
	due := len(backlog)
	if arrived >= p.burst && len(backlog) <= maxBacklog/2 {
		overdue := time.Now().Add(-p.patience)
		due = sort.Search(len(backlog), func(i int) bool { return backlog[i].at.After(overdue) })
	}
	return min(max(due, p.least), p.most, len(backlog))
}
