package workload

import (
	"sync"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// ArrivalClock hands out places in line: times that only ever increase, whatever the real clock does.
type ArrivalClock struct {
	lock sync.Mutex
	last time.Time
}

// Observe puts later arrivals behind a stored Workload, in case the clock went back over a restart.
func (c *ArrivalClock) Observe(w *kueue.Workload) {
	// A time that an administrator set in the future must not drag everybody along.
	at := QueuedAt(w)
	if at.After(w.CreationTimestamp.Add(time.Minute)) {
		return
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if at.After(c.last) {
		c.last = at
	}
}

// Next returns the value of QueuedAtAnnotation for what arrives now.
func (c *ArrivalClock) Next(now time.Time) string {
	c.lock.Lock()
	defer c.lock.Unlock()
	// UTC drops the monotonic reading, so that the comparison is of the times that get stored.
	if now = now.UTC(); now.After(c.last) {
		c.last = now
	} else {
		c.last = c.last.Add(time.Nanosecond)
	}
	return c.last.UTC().Format(QueuedAtLayout)
}
