package scheduler

import "sync"

// mailbox is a queue whose senders never wait, and whose one reader takes all that has gathered.
type mailbox[T any] struct {
	// ready has a value whenever there may be something to take.
	ready chan struct{}
	lock  sync.Mutex
	items []T
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{ready: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(items ...T) {
	if len(items) == 0 {
		return
	}
	m.lock.Lock()
	m.items = append(m.items, items...)
	m.lock.Unlock()
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

func (m *mailbox[T]) take() []T {
	m.lock.Lock()
	defer m.lock.Unlock()
	items := m.items
	m.items = nil
	return items
}
