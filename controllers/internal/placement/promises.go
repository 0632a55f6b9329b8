package placement

import (
	"slices"
	"time"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/placement/pipeline"
)

// showTime is how long a share that has started may take to show in its member's totals.
const showTime = time.Second

// promises is the room that has been given away and that the members' reports do not show yet. Without it, a burst
// of Workloads would all go to the same cluster.
type promises struct {
	// open is the shares that have not started, by Workload.
	open map[client.Key][]promise
	// started is those that have, by cluster, until it reports again.
	started map[string][]promise
	total   map[string]pipeline.Amounts
}

type promise struct {
	share   int32
	cluster string
	usage   pipeline.Amounts
	// showsAt is zero until the share has started.
	showsAt time.Time
}

func newPromises() promises {
	return promises{open: map[client.Key][]promise{}, started: map[string][]promise{}, total: map[string]pipeline.Amounts{}}
}

// set records a Workload's shares that have not ended. It returns the clusters on which one has just started, and
// whether an open one has gone.
func (p promises) set(key client.Key, now []promise) (startedOn []string, freed bool) {
	before := p.open[key]
	delete(p.open, key)
	clusterOf := make(map[int32]string, len(before))
	for _, promise := range before {
		clusterOf[promise.share] = promise.cluster
		p.total[promise.cluster].Subtract(promise.usage)
	}
	kept := 0
	for _, promise := range now {
		wasOpen := clusterOf[promise.share] == promise.cluster
		if wasOpen {
			kept++
		}
		switch {
		case promise.showsAt.IsZero():
			p.open[key] = append(p.open[key], promise)
		case wasOpen:
			p.started[promise.cluster], startedOn = append(p.started[promise.cluster], promise), append(startedOn, promise.cluster)
		default:
			continue
		}
		if p.total[promise.cluster] == nil {
			p.total[promise.cluster] = pipeline.Amounts{}
		}
		p.total[promise.cluster].Add(promise.usage)
	}
	return startedOn, kept < len(before)
}

// settle drops the promises that a report taken at that time includes, and returns whether there were any.
func (p promises) settle(cluster string, takenAt time.Time) (settled bool) {
	p.started[cluster] = slices.DeleteFunc(p.started[cluster], func(promise promise) bool {
		if takenAt.Before(promise.showsAt) {
			return false
		}
		p.total[cluster].Subtract(promise.usage)
		settled = true
		return true
	})
	return settled
}
