package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// quietTime is longer than any pause between the writes that one change causes.
const quietTime = 1200 * time.Millisecond

// holders is the Workloads that hold quota, as a watch shows them.
type holders struct {
	lock sync.Mutex
	// queues has the ClusterQueue of each.
	queues map[string]string
	// oldestFirst may also have some that have left.
	oldestFirst []string
	admissions  int
	// changed is closed and replaced at each admission.
	changed chan struct{}
}

func (h *holders) observe(w *Workload) {
	h.lock.Lock()
	defer h.lock.Unlock()
	name := w.Metadata.Name
	if !w.HoldsQuota() {
		delete(h.queues, name)
	} else if _, known := h.queues[name]; !known {
		h.queues[name] = w.Status.Admission.ClusterQueue
		h.oldestFirst = append(slices.DeleteFunc(h.oldestFirst, func(other string) bool { return other == name }), name)
		h.admissions++
		close(h.changed)
		h.changed = make(chan struct{})
	}
}

// await returns once done does, which is called under the lock.
func (h *holders) await(ctx context.Context, done func() bool) error {
	for {
		h.lock.Lock()
		isDone, changed := done(), h.changed
		h.lock.Unlock()
		if isDone {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (h *holders) admitted() int {
	h.lock.Lock()
	defer h.lock.Unlock()
	return h.admissions
}

// takeOldest returns each admission once.
func (h *holders) takeOldest(ctx context.Context) (name, queue string, err error) {
	err = h.await(ctx, func() bool {
		i := slices.IndexFunc(h.oldestFirst, func(name string) bool { return h.queues[name] != "" })
		if i >= 0 {
			name, queue, h.oldestFirst = h.oldestFirst[i], h.queues[h.oldestFirst[i]], h.oldestFirst[i+1:]
		}
		return i >= 0
	})
	return name, queue, err
}

// asOwner runs work, and then waits for rest. Meanwhile it follows the holders and releases those that are evicted.
// It watches from the present, because listing the backlog would cost more than what is measured.
func (g *Growth) asOwner(ctx context.Context, work func(context.Context) error) error {
	start, err := g.client.revision(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(ctx)
	seen := func(w *Workload) error {
		if g.holders.observe(w); w.HoldsQuota() && w.Is(kueue.WorkloadEvicted) {
			group.Go(func() error { return g.client.Release(ctx, w.Metadata.Name) })
		}
		return nil
	}
	group.Go(func() error {
		if err := g.client.watchFrom(watching, strconv.FormatInt(start, 10), seen); watching.Err() == nil {
			return err
		}
		return nil
	})
	group.Go(func() error {
		defer stop()
		if err := work(ctx); err != nil {
			return err
		}
		_, err := g.client.awaitRest(ctx)
		return err
	})
	return group.Wait()
}

// revision rises by one with each write, of any kind.
func (c *Client) revision(ctx context.Context) (int64, error) {
	body, err := c.call(ctx, http.MethodGet, c.pathOf("ResourceFlavor"), "", nil)
	if err != nil {
		return 0, err
	}
	var list metav1.List
	if err := json.Unmarshal(body, &list); err != nil {
		return 0, fmt.Errorf("reading the revision: %w", err)
	}
	return strconv.ParseInt(list.ResourceVersion, 10, 64)
}

// awaitRest returns the revision at which the writes have stopped.
func (c *Client) awaitRest(ctx context.Context) (int64, error) {
	var last int64
	for since := time.Now(); time.Since(since) < quietTime; time.Sleep(quietTime / 6) {
		now, err := c.revision(ctx)
		if err != nil {
			return 0, err
		}
		if now != last {
			last, since = now, time.Now()
		}
	}
	return last, nil
}
