package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sluice.dev/sluice/e2e/internal/history"
)

const (
	kueuePath    = "/apis/kueue.x-k8s.io/v1beta2"
	kueueVersion = `"apiVersion":"kueue.x-k8s.io/v1beta2"`
	// sentinel is the key that only the end of a round writes.
	sentinel = history.Keys - 1
)

// resource is a kind that no controller writes, so that the history has every write to it.
type resource struct {
	path string
	// fields is what an object has besides its metadata.
	fields    string
	seed      uint64
	values    atomic.Int64
	watchers  []*watcher
	published chan<- struct{}

	lock    sync.Mutex
	history history.Resource
}

// newResources has one that a watch cache serves on etcd, and one whose watches always read the store.
func newResources(seed uint64, published chan<- struct{}) []*resource {
	return []*resource{
		{path: kueuePath + "/workloadpriorityclasses", fields: kueueVersion + `,"kind":"WorkloadPriorityClass","value":1`, seed: seed, published: published},
		{path: "/api/v1/namespaces/traffic/events", fields: `"involvedObject":{"namespace":"traffic"}`, seed: seed, published: published},
	}
}

func (r *resource) begin(ctx context.Context, c *Client) error {
	list, err := r.perform(ctx, c, history.Operation{Verb: history.List})
	r.history = history.Resource{Initial: list.Read, InitialRevision: list.Revision}
	for _, habit := range []habit{steady, hopping, slow} {
		r.watchers = append(r.watchers, &watcher{resource: r, habit: habit, after: list.Revision})
	}
	return err
}

// contend is one client. It writes on the strength of what it last saw, which the others make stale.
func (r *resource) contend(ctx context.Context, servers Servers, random *rand.Rand) {
	for known := r.history.Initial; ctx.Err() == nil; {
		op := history.Operation{Verb: history.Put, Key: random.IntN(sentinel)}
		switch choice := random.IntN(10); {
		case choice < 2:
			op.Verb = history.List
		case choice < 3:
			op.Verb = history.Get
		case choice < 5 && known[op.Key].Revision != 0:
			op.Verb = history.Delete
		}
		op.Expect = known[op.Key].Revision
		limited, cancel := context.WithTimeout(ctx, Timeout)
		op, err := r.perform(limited, servers.any(random), op)
		cancel()
		switch {
		case op.Outcome != history.Done:
		case op.Verb == history.List:
			known = op.Read
		case op.Verb == history.Put:
			known[op.Key] = history.Version{Value: op.Value, Revision: op.Revision}
		default:
			known[op.Key] = op.Read[op.Key]
		}
		// Bursts make requests overlap, at a small cost in all.
		if err != nil || random.IntN(4) == 0 {
			pause(ctx, random, 100*time.Millisecond)
		}
	}
}

// perform makes a request, and records it if it tells anything.
func (r *resource) perform(ctx context.Context, c *Client, op history.Operation) (history.Operation, error) {
	method, path, body := http.MethodGet, fmt.Sprint(r.path, "/key-", op.Key), ""
	switch op.Verb {
	case history.List:
		path = r.path
	case history.Delete:
		method, body = http.MethodDelete, fmt.Sprintf(`{"preconditions":{"resourceVersion":"%d"}}`, op.Expect)
	case history.Put:
		method, op.Value = http.MethodPut, fmt.Sprint(r.seed, "-", r.values.Add(1))
		version := strconv.FormatInt(op.Expect, 10)
		if op.Expect == 0 {
			method, path, version = http.MethodPost, r.path, ""
		}
		body = fmt.Sprintf(`{%s,"metadata":{"name":"key-%d","resourceVersion":%q,"annotations":{"value":%q}}}`, r.fields, op.Key, version, op.Value)
	}
	op.Call = time.Now()
	reply, err := c.call(ctx, method, path, body)
	op.Return, op.Outcome = time.Now(), history.Done
	switch isWrite, code := method != http.MethodGet, Code(err); {
	case err == nil && op.Verb == history.Get:
		op.Read[op.Key] = versionOf(reply)
	case err == nil:
		op.Revision = reply.Metadata.ResourceVersion
		for _, item := range reply.Items {
			op.Read[keyOf(item)] = versionOf(item)
		}
	case code == http.StatusNotFound && op.Verb == history.Get:
		err = nil
	case isWrite && (code == http.StatusNotFound || code == http.StatusConflict):
		op.Outcome, err = history.Refused, nil
	case isWrite && code != http.StatusInsufficientStorage && code != http.StatusTooManyRequests && !errors.Is(err, syscall.ECONNREFUSED):
		op.Outcome = history.Undecided
	default:
		return history.Operation{}, err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.history.Operations = append(r.history.Operations, op)
	return op, err
}

// keyOf is 0 for a bookmark, which has no name.
func keyOf(o object) int {
	key, _ := strconv.Atoi(strings.TrimPrefix(o.Metadata.Name, "key-"))
	return key
}

func versionOf(o object) history.Version {
	return history.Version{Value: o.Metadata.Annotations.Value, Revision: o.Metadata.ResourceVersion}
}

// finish makes a last write, which each watcher must reach unless it is told that it has fallen behind.
func (r *resource) finish(ctx context.Context, c *Client, result *Result) error {
	list, err := r.perform(ctx, c, history.Operation{Verb: history.List})
	if err != nil {
		return err
	}
	last, err := r.perform(ctx, c, history.Operation{Verb: history.Put, Key: sentinel, Expect: list.Read[sentinel].Revision})
	if err != nil {
		return err
	}
	for _, w := range r.watchers {
		err := errors.New("not tried")
		for err != nil && Code(err) != http.StatusGone && ctx.Err() == nil {
			err = w.follow(ctx, c, func() bool { return w.after < last.Revision })
		}
		if result.Expired += w.expired; err == nil {
			result.Resumed++
		} else if Code(err) != http.StatusGone {
			return fmt.Errorf("a watch of %s is stuck at revision %d, short of %d: %w", r.path, w.after, last.Revision, err)
		}
	}
	return nil
}
