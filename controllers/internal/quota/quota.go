// Package quota has the controllers that copy the ledger into the status of ClusterResourceQuotas and
// ResourceQuotas. Enforcement does not wait for them.
package quota

import (
	"context"
	"slices"
	"sync"
	"time"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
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

// start writes the status of a busy quota once in its interval.
func (c *controller[T]) start(isOurs func(ledger.Quota) bool, interval func(client.Key) time.Duration) reconcile.Func {
	c.paced, c.notes = reconcile.Paced(c.queue, interval), map[client.Key]note{}
	c.Quotas.Keeper.OnChanged(func(quota ledger.Quota) {
		if isOurs(quota) {
			c.paced(client.KeyFor[T](quota.Namespace, quota.Name))
		}
	})
	reconcile.FollowEdits[T](c.Cache, c.queue, c.paced)
	return c.reconcile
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
