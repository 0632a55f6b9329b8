package dashboard

import (
	"sync"
	"time"

	"sluice.dev/sluice/internal/cli/overview"
)

// monitor keeps the latest picture of the server, and the history of those before it.
type monitor struct {
	now func() time.Time

	mu      sync.Mutex
	latest  *snapshot
	history history
}

// snapshot never changes.
type snapshot struct {
	// picture is the last one that could be read. It is nil before the first.
	picture *picture
	// problem says why the server cannot be read, which has been so since lostAt.
	problem string
	lostAt  time.Time
	version int
	// replaced is closed once there is a newer snapshot.
	replaced chan struct{}
}

func newMonitor(now func() time.Time) *monitor {
	return &monitor{now: now, latest: &snapshot{replaced: make(chan struct{})}, history: history{}}
}

// publish takes what overview.Watch has to say.
func (m *monitor) publish(o *overview.Overview, err error) {
	next := &snapshot{replaced: make(chan struct{})}
	if err == nil {
		next.picture = newPicture(o)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	previous, now := m.latest, m.now()
	if err == nil {
		m.history.record(now, next.picture)
	} else {
		m.history.interrupt(now)
		next.picture, next.problem, next.lostAt = previous.picture, err.Error(), previous.asOf(now)
	}
	next.version = previous.version + 1
	m.latest = next
	close(previous.replaced)
}

func (m *monitor) snapshot() *snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

func (m *monitor) chart(scope scopeID, span time.Duration) chart {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.history[scope].chart(m.now(), span)
}

// asOf is the last time at which the picture was known to be true.
func (s *snapshot) asOf(now time.Time) time.Time {
	if s.problem != "" {
		return s.lostAt
	}
	return now
}
