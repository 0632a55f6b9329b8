package delegation

import (
	"sync"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

// authorities is the union of some CA controllers that run before the server does. It takes listeners at any time, which
// they do not, and it hides that they can be run, or the server would run them again.
type authorities struct {
	dynamiccertificates.CAContentProvider

	lock      sync.Mutex
	listeners []dynamiccertificates.Listener
}

// newAuthorities must be called before the controllers run.
func newAuthorities(controllers ...dynamiccertificates.CAContentProvider) *authorities {
	a := &authorities{CAContentProvider: dynamiccertificates.NewUnionCAContentProvider(controllers...)}
	a.CAContentProvider.AddListener(a)
	return a
}

func (a *authorities) AddListener(listener dynamiccertificates.Listener) {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.listeners = append(a.listeners, listener)
}

// Enqueue passes a controller's news on.
func (a *authorities) Enqueue() {
	a.lock.Lock()
	defer a.lock.Unlock()
	for _, listener := range a.listeners {
		listener.Enqueue()
	}
}
