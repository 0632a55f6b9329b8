// Package traffic has concurrent clients write, list and watch, and records their history. A round is Start,
// the caller's faults, Stop, the caller's repair, and Finish. Each request goes to any one of the servers.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"sluice.dev/sluice/e2e/internal/history"
)

const (
	// Timeout is when a client gives up on a request.
	Timeout = time.Second
	// patience is for the requests that must succeed.
	patience = time.Minute
	writers  = 3
)

// Servers are the replicas of one Sluice.
type Servers []*Client

func (s Servers) any(random *rand.Rand) *Client { return s[random.IntN(len(s))] }

// Prepare creates the namespace and the queues, once for all rounds.
func Prepare(ctx context.Context, c *Client) error {
	for _, create := range []struct{ path, body string }{
		{"/api/v1/namespaces", `{"metadata":{"name":"traffic"}}`},
		{kueuePath + "/resourceflavors", `{` + kueueVersion + `,"kind":"ResourceFlavor","metadata":{"name":"traffic"}}`},
		{kueuePath + "/clusterqueues", fmt.Sprintf(`{%s,"kind":"ClusterQueue","metadata":{"name":"traffic"},"spec":{"namespaceSelector":{},"resourceGroups":[`+
			`{"coveredResources":["cpu"],"flavors":[{"name":"traffic","resources":[{"name":"cpu","nominalQuota":%d}]}]}]}}`, kueueVersion, quota)},
		{kueuePath + "/namespaces/default/localqueues", `{` + kueueVersion + `,"kind":"LocalQueue","metadata":{"name":"traffic"},"spec":{"clusterQueue":"traffic"}}`},
	} {
		if _, err := c.Do(ctx, http.MethodPost, create.path, create.body); err != nil {
			return err
		}
	}
	return nil
}

// Round is traffic that runs.
type Round struct {
	resources []*resource
	queue     *queue
	random    *rand.Rand
	published chan struct{}
	stop      context.CancelFunc
	clients   sync.WaitGroup
}

// Start lists what there is, and starts the clients. The seed decides what each of them does, but not when.
func Start(ctx context.Context, servers Servers, seed uint64) (*Round, error) {
	r := &Round{random: rand.New(rand.NewPCG(seed, 0)), queue: newQueue(), published: make(chan struct{})}
	r.resources = newResources(seed, r.published)
	for _, resource := range r.resources {
		if err := resource.begin(ctx, servers[0]); err != nil {
			return nil, err
		}
	}
	ctx, r.stop = context.WithCancel(ctx)
	start := func(client func(context.Context, Servers, *rand.Rand)) {
		random := rand.New(rand.NewPCG(seed, r.random.Uint64()))
		r.clients.Go(func() { client(ctx, servers, random) })
	}
	for _, resource := range r.resources {
		for _, w := range resource.watchers {
			start(w.run)
		}
		for range writers {
			start(resource.contend)
		}
	}
	start(r.queue.observe)
	start(r.queue.own)
	return r, nil
}

// Published can be received from at the moment when a watch delivers a write.
func (r *Round) Published() <-chan struct{} { return r.published }

// Stop waits for the clients. Their writes in flight become undecided.
func (r *Round) Stop() {
	r.stop()
	r.clients.Wait()
}

// Result is a round's history.
type Result struct {
	Resources map[string]*history.Resource
	Queue     *history.Queue
	// Admissions is how many were seen, Resumed how many watches went on after the repair, and Expired how many got 410 at any time.
	Admissions, Resumed, Expired int
}

// Finish needs servers that work. It lists what has lasted, and has each watcher go on from where it was cut off.
func (r *Round) Finish(ctx context.Context, servers Servers) (*Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result := &Result{Resources: map[string]*history.Resource{}, Queue: &r.queue.history, Admissions: r.queue.admissions}
	for _, resource := range r.resources {
		result.Resources[resource.path] = &resource.history
		if err := resource.finish(ctx, servers.any(r.random), result); err != nil {
			return result, err
		}
	}
	_, err := r.queue.list(ctx, servers.any(r.random))
	return result, err
}

// Check returns every guarantee that was broken.
func (r *Result) Check() error {
	err := r.Queue.Check()
	for path, resource := range r.Resources {
		if failure := resource.Check(); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, failure))
		}
	}
	return err
}

// pause lasts for up to the limit, and reports whether to go on.
func pause(ctx context.Context, random *rand.Rand, limit time.Duration) bool {
	select {
	case <-time.After(time.Duration(random.Int64N(int64(limit)))):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
