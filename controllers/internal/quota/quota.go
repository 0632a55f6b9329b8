// Package quota has the controllers that copy the ledger into the status of ClusterResourceQuotas and
// ResourceQuotas. Enforcement does not wait for them.
package quota

import (
	"context"
	"slices"
	"sync"
	"time"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
)

const (
	intervalPerNamespace = 1500 * time.Microsecond
	longestInterval      = 1500 * time.Millisecond
)

// controller is for the quotas of type T.
type controller[T client.Object] struct {
	reconcile.Env
	queue         *reconcile.Queue
	source        string
	recountPeriod time.Duration
	// write stores a report, if it is news.
	write func(context.Context, T, keeper.Report) error

	// paced queues a quota whose usage has changed.
	paced func(client.Key)
	lock  sync.Mutex
	notes map[client.Key]note
}

// note is what the controller remembers of a quota.
type note struct {
	recountAt time.Time
	warnings  []string
}

func (c *controller[T]) start(isOurs func(ledger.Quota) bool) reconcile.Func {
	c.paced, c.notes = reconcile.Paced(c.queue, c.statusInterval), map[client.Key]note{}
	c.Quotas.Keeper.OnChanged(func(quota ledger.Quota) {
		if isOurs(quota) {
			c.paced(client.KeyFor[T](quota.Namespace, quota.Name))
		}
	})
	c.Cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			switch object, ok := change.Latest().(T); {
			case !ok:
			case change.Old == nil || change.Old.GetGeneration() != object.GetGeneration():
				c.queue.Add(client.KeyOf(object))
			default:
				c.paced(client.KeyOf(object))
			}
		}
	})
	return c.reconcile
}

// statusInterval grows with the status, since each write encodes the parts of all namespaces.
func (c *controller[T]) statusInterval(key client.Key) time.Duration {
	var parts int
	if quota, ok := c.Cache.Lookup(key).(*quotav1.ClusterResourceQuota); ok {
		parts = len(quota.Status.Namespaces)
	}
	return min(max(reconcile.StatusInterval, time.Duration(parts)*intervalPerNamespace), longestInterval)
}

func (c *controller[T]) reconcile(ctx context.Context, key client.Key) error {
	object, exists := c.Cache.Lookup(key).(T)
	c.lock.Lock()
	noted := c.notes[key]
	delete(c.notes, key)
	c.lock.Unlock()
	if !exists {
		return nil
	}
	defer func() {
		c.lock.Lock()
		defer c.lock.Unlock()
		c.notes[key] = noted
	}()

	if now := time.Now(); !now.Before(noted.recountAt) {
		c.Quotas.Keeper.Recount(keeper.QuotaOf(object))
		noted.recountAt = now.Add(c.recountPeriod)
	}
	c.queue.AddAfter(key, time.Until(noted.recountAt))

	report, ok := c.Quotas.Keeper.Report(object)
	if !ok {
		return nil
	}
	for _, warning := range report.Warnings {
		if !slices.Contains(noted.warnings, warning) {
			c.warn(object, "NotCounted", warning)
		}
	}
	noted.warnings = report.Warnings
	return c.write(ctx, object, report)
}

func (c *controller[T]) warn(object T, reason, message string) {
	c.Events.Record(object, events.Event{Warning: true, Source: c.source, Reason: reason, Message: message})
}
