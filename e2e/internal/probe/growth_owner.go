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
	queues      map[string]string
	oldestFirst []string
	// changed is closed and replaced at each change.
	changed chan struct{}
}

func (h *holders) observe(w *Workload) {
	h.lock.Lock()
	defer h.lock.Unlock()
	name := w.Metadata.Name
	switch _, held := h.queues[name]; {
	case held == w.HoldsQuota():
		return
	case held:
		delete(h.queues, name)
		h.oldestFirst = slices.DeleteFunc(h.oldestFirst, func(other string) bool { return other == name })
	default:
		h.queues[name], h.oldestFirst = w.Status.Admission.ClusterQueue, append(h.oldestFirst, name)
	}
	close(h.changed)
	h.changed = make(chan struct{})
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

// oldest returns up to n, from a queue each, so that no queue falls two behind the others. The caller has the lock.
func (h *holders) oldest(n int) (names, queues []string) {
	for _, name := range h.oldestFirst {
		if len(names) < n && !slices.Contains(queues, h.queues[name]) {
			names, queues = append(names, name), append(queues, h.queues[name])
		}
	}
	return names, queues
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
	seen := func(w *Workload) error { //nolint:unparam // A watch's observer may fail, and this one cannot.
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
