package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/history"
)

const (
	// Workloads is the path of those that the traffic creates.
	Workloads = kueuePath + "/namespaces/default/workloads"
	// The Workloads of a round ask for about three times the quota, in CPUs.
	quota, slots = 5, 8
)

// Submit creates a Workload in the traffic's queue. The padding is in an annotation.
func (c *Client) Submit(ctx context.Context, name string, cpu int, padding string) error {
	_, err := c.Do(ctx, http.MethodPost, Workloads, fmt.Sprintf(
		`{%[1]s,"kind":"Workload","metadata":{"name":%[2]q,"annotations":{"value":"%[3]d","padding":%[4]q}},"spec":{"queueName":"traffic",`+
			`"podSets":[{"name":"main","template":{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"%[3]d"}}}]}}}]}}`,
		kueueVersion, name, cpu, padding))
	return err
}

// AwaitAdmission watches one Workload.
func (c *Client) AwaitAdmission(ctx context.Context, name string) error {
	return c.watch(ctx, Workloads, "fieldSelector=metadata.name="+name, func(_ string, o object) bool { return phaseOf(o) != running })
}

// Finish reports that a Workload has succeeded.
func (c *Client) Finish(ctx context.Context, name string) error {
	_, err := c.Do(ctx, http.MethodPatch, Workloads+"/"+name+"/status",
		`{"status":{"conditions":[{"type":"Finished","status":"True","reason":"Succeeded","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	return err
}

// Delete deletes a Workload.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.Do(ctx, http.MethodDelete, Workloads+"/"+name, "")
	return err
}

type phase int

const (
	absent phase = iota
	waiting
	running
	finished
)

func phaseOf(o object) phase {
	var status kueue.WorkloadStatus
	_ = json.Unmarshal(o.Status, &status) // A new Workload may have none.
	if meta.IsStatusConditionTrue(status.Conditions, kueue.WorkloadFinished) {
		return finished
	} else if status.Admission != nil {
		return running
	}
	return waiting
}

// queue keeps more Workloads in a ClusterQueue than it can admit.
type queue struct {
	history    history.Queue
	admissions int

	lock   sync.Mutex
	phases map[string]phase
}

func newQueue() *queue { return &queue{history: history.Queue{Quota: quota}} }

// own plays the owner of the Workloads. What fails is tried again when its turn next comes.
func (q *queue) own(ctx context.Context, servers Servers, random *rand.Rand) {
	for pause(ctx, random, 20*time.Millisecond) {
		c, name := servers.any(random), fmt.Sprint("slot-", random.IntN(slots))
		q.lock.Lock()
		phase := q.phases[name]
		q.lock.Unlock()
		switch {
		case phase == absent:
			_ = c.Submit(ctx, name, 1+random.IntN(3), "")
		case phase == running && random.IntN(2) == 0:
			_ = c.Finish(ctx, name)
		case phase != waiting:
			_ = c.Delete(ctx, name)
		}
	}
}

func (q *queue) observe(ctx context.Context, servers Servers, random *rand.Rand) {
	for more := true; more; more = pause(ctx, random, 50*time.Millisecond) {
		c := servers.any(random)
		if revision, err := q.list(ctx, c); err == nil {
			_ = c.watch(ctx, Workloads, fmt.Sprint("resourceVersion=", revision), func(eventType string, o object) bool { // The next view follows.
				if q.record(o, eventType == "DELETED") {
					q.admissions++
				}
				return true
			})
		}
	}
}

// list starts a view.
func (q *queue) list(ctx context.Context, c *Client) (revision int64, _ error) {
	list, err := c.call(ctx, http.MethodGet, Workloads, "")
	if err != nil {
		return 0, err
	}
	q.lock.Lock()
	q.phases = map[string]phase{}
	q.lock.Unlock()
	q.history.Views = append(q.history.Views, nil)
	for _, item := range list.Items {
		q.record(item, false)
	}
	return list.Metadata.ResourceVersion, nil
}

// record reports whether the Workload has just been admitted.
func (q *queue) record(o object, deleted bool) bool {
	now, holding := phaseOf(o), history.Holding{Workload: o.Metadata.Name, Revision: o.Metadata.ResourceVersion}
	if deleted {
		now = absent
	} else if now == running {
		// The demand is taken from what was submitted, and not from what the server says that it has charged.
		holding.CPU, _ = strconv.ParseInt(o.Metadata.Annotations.Value, 10, 64)
	}
	view := &q.history.Views[len(q.history.Views)-1]
	*view = append(*view, holding)
	q.lock.Lock()
	defer q.lock.Unlock()
	before := q.phases[holding.Workload]
	q.phases[holding.Workload] = now
	return now == running && before != running
}
