package multikueue

import (
	"sync"

	"k8s.io/client-go/rest"
)

// Connection is how a push member stands.
type Connection struct {
	// Config is nil unless the member is connected. It is the same pointer until the member connects anew.
	Config *rest.Config
	// Tried is false while the first attempt lasts, and nobody knows yet what runs on the member.
	Tried bool
}

// Connections has the push members of one term, by the names of their MultiKueueClusters. Its zero value has none.
type Connections struct {
	lock      sync.RWMutex
	members   map[string]Connection
	listeners []func(name string)
}

// Get returns how a member stands now.
func (c *Connections) Get(name string) Connection {
	c.lock.RLock()
	defer c.lock.RUnlock()
	return c.members[name]
}

// Config reaches a member, and is nil unless that is connected. It must not be changed.
func (c *Connections) Config(name string) *rest.Config { return c.Get(name).Config }

// Listen has listener called after each later change to a member. It must not block.
func (c *Connections) Listen(listener func(name string)) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.listeners = append(c.listeners, listener)
}

// Set records a change. The zero Connection forgets the member.
func (c *Connections) Set(name string, connection Connection) {
	c.lock.Lock()
	if c.members == nil {
		c.members = map[string]Connection{}
	}
	if c.members[name] = connection; connection == (Connection{}) {
		delete(c.members, name)
	}
	listeners := c.listeners
	c.lock.Unlock()
	for _, listener := range listeners {
		listener(name)
	}
}
