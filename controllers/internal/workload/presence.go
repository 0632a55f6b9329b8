package workload

import (
	"sync"
	"time"
)

const (
	heartbeatInterval = time.Second
	// maxSilence is the longest gap between heartbeats that is not an absence.
	maxSilence = 5 * time.Second

	maxGrace = time.Minute
	// minOverdueGrace is the least that an owner gets for a deadline that has passed in Sluice's absence.
	minOverdueGrace = 10 * time.Second
)

// presence tells since when Sluice has been there to take owners' reports: since the term began, or since
// the process was last frozen or the machine asleep.
type presence struct {
	lock        sync.Mutex
	since, last time.Time
}

// observe reads the clock under the lock, so that its readings are in order.
func (p *presence) observe(clock func() time.Time) (now, since time.Time) {
	p.lock.Lock()
	defer p.lock.Unlock()
	// Deadlines are in wall time, and the monotonic clock stands still while the machine sleeps.
	now = clock().Round(0)
	if now.Sub(p.last) > maxSilence || now.Before(p.since) {
		p.since = now
	}
	p.last = now
	return now, p.since
}

// deadline is when a limit that has run from start stops work. The owner could not report while Sluice was
// away, so it first gets a quarter of the limit to do that, or a minute if that is less.
func (f facts) deadline(start time.Time, limit time.Duration) time.Time {
	due, grace := start.Add(limit), min(limit/4, maxGrace)
	if due.Before(f.presentSince) {
		grace = max(grace, minOverdueGrace)
	}
	return latest(due, f.presentSince.Add(grace))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
