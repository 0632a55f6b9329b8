// Package inflight gives each user a share of the server. Kubernetes' plain limit is one pool, which a single
// client can fill, and from which administrators are exempt. Its fair queuing needs a host's FlowSchemas.
package inflight

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"sluice.dev/sluice/apiserver/internal/healthpath"
	"sluice.dev/sluice/internal/limits"
)

const (
	// A large body takes several seats, because decoding it takes many times its size in memory.
	bytesPerSeat = 16 << 10
	maxSeats     = limits.WritesAtOnce / 4
	retrySeconds = 1
)

// Limiter serves a few of each user's requests at a time, lets more wait their turn, and refuses the rest with 429.
// It never holds up a health check.
type Limiter struct {
	next          http.Handler
	isLongRunning request.LongRunningRequestCheck
	serializer    runtime.NegotiatedSerializer

	lock sync.Mutex
	// lanes has only those in use.
	lanes map[laneKey]*lane
}

// class is a kind of request. Each has its own lane, so that a user's lists do not delay the release of their quota.
type class struct {
	name string
	// inFlight counts those that wait too.
	inFlight, seats int
}

type laneKey struct {
	user string
	class
}

type lane struct {
	seats    *semaphore.Weighted
	inFlight int
}

// New comes after authentication.
func New(next http.Handler, isLongRunning request.LongRunningRequestCheck, serializer runtime.NegotiatedSerializer) *Limiter {
	return &Limiter{next: next, isLongRunning: isLongRunning, serializer: serializer, lanes: map[laneKey]*lane{}}
}

func (l *Limiter) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if !healthpath.Contains(r.URL.Path) {
		leave, err := l.enter(r)
		if err != nil {
			responsewriters.ErrorNegotiated(apierrors.NewTooManyRequests(err.Error(), retrySeconds), l.serializer, schema.GroupVersion{}, response, r)
			return
		}
		defer leave()
	}
	l.next.ServeHTTP(response, r)
}

func (l *Limiter) classify(r *http.Request) (_ class, seats int64) {
	info, _ := request.RequestInfoFrom(r.Context())
	writes := class{name: "writes", inFlight: limits.RequestsOfUser, seats: limits.WritesAtOnce}
	switch {
	case l.isLongRunning(r, info):
		return class{name: "watches", inFlight: limits.WatchesOfUser, seats: limits.WatchesOfUser}, 1
	case r.Method == http.MethodGet:
		return class{name: "reads", inFlight: limits.RequestsOfUser, seats: limits.ReadsAtOnce}, 1
	case r.ContentLength < 0:
		return writes, maxSeats
	}
	return writes, min(1+r.ContentLength/bytesPerSeat, maxSeats)
}

// enter waits for the request's turn.
func (l *Limiter) enter(r *http.Request) (leave func(), err error) {
	user, _ := request.UserFrom(r.Context())
	kind, seats := l.classify(r)
	key := laneKey{user: user.GetName(), class: kind}
	own := l.join(key)
	if own == nil {
		return nil, fmt.Errorf("%s has %d %s in flight, which is the limit", key.user, kind.inFlight, kind.name)
	}
	if !own.seats.TryAcquire(seats) {
		ctx, cancel := context.WithTimeout(r.Context(), limits.WaitForTurn)
		defer cancel()
		if own.seats.Acquire(ctx, seats) != nil {
			l.part(key)
			return nil, fmt.Errorf("the request waited for %s behind other %s of %s", limits.WaitForTurn, kind.name, key.user)
		}
	}
	return func() {
		own.seats.Release(seats)
		l.part(key)
	}, nil
}

// join returns nil if the lane is full.
func (l *Limiter) join(key laneKey) *lane {
	l.lock.Lock()
	defer l.lock.Unlock()
	own := l.lanes[key]
	if own == nil {
		own = &lane{seats: semaphore.NewWeighted(int64(key.seats))}
		l.lanes[key] = own
	}
	if own.inFlight == key.inFlight {
		return nil
	}
	own.inFlight++
	return own
}

func (l *Limiter) part(key laneKey) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.lanes[key].inFlight--; l.lanes[key].inFlight == 0 {
		delete(l.lanes, key)
	}
}
