// Package workload takes a Workload through all of its life but the scheduler's decisions: admission checks,
// deactivation, stopped queues, time limits, back-off and retention.
//
// The rules are one pure function, decide. This file feeds it and carries out its plan.
package workload

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// sweepDelay lets the changes of many queues share one pass over the Workloads.
const sweepDelay = 100 * time.Millisecond

// These are the types of the two keys that stand for no object.
type (
	sweep     struct{}
	heartbeat struct{}
)

type controller struct {
	reconcile.Env
	queue    *reconcile.Queue
	presence *presence
	// beat starts the heartbeats. Only a time limit has a use for them, and without one the server can sleep.
	beat func()
}

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := controller{Env: env, queue: queue, presence: new(presence)}
	c.beat = sync.OnceFunc(func() { queue.Add(client.Key{Type: reflect.TypeFor[*heartbeat]()}) })
	env.Cache.Listen(func(changes []client.Change) {
		now := time.Now()
		for _, change := range changes {
			if w, ok := change.New.(*kueue.Workload); ok {
				c.consider(w, now)
			} else if concernsWorkloads(change) {
				queue.AddAfter(client.Key{Type: reflect.TypeFor[*sweep]()}, sweepDelay)
			}
		}
	})
	return c.reconcile
}

// consider queues a Workload only if there is something to do for it, now or later. For most there never is.
func (c controller) consider(w *kueue.Workload, now time.Time) {
	if w.Spec.MaximumExecutionTimeSeconds != nil || c.Settings.WaitForPodsReady != nil {
		c.beat()
	}
	if p := decide(c.factsOf(w, now, now)); p.verb != leave || !p.recheck.IsZero() {
		c.queue.Add(client.KeyOf(w))
	}
}

// concernsWorkloads reports whether a queue changed in a way that decide looks at.
func concernsWorkloads(change client.Change) bool {
	switch now := change.Latest().(type) {
	case *kueue.LocalQueue:
		old, _ := change.Old.(*kueue.LocalQueue)
		return old == nil || change.New == nil || localState(old) != localState(now) || old.Spec.ClusterQueue != now.Spec.ClusterQueue
	case *kueue.ClusterQueue:
		old, _ := change.Old.(*kueue.ClusterQueue)
		return old == nil || change.New == nil || clusterState(old) != clusterState(now) || old.Generation != now.Generation &&
			(!equality.Semantic.DeepEqual(workload.ChecksOf(old), workload.ChecksOf(now)) || !slices.Equal(workload.FlavorsOf(old), workload.FlavorsOf(now)))
	}
	return false
}

func (c controller) factsOf(w *kueue.Workload, now, presentSince time.Time) facts {
	f := facts{w: w, settings: c.Settings, now: now, presentSince: presentSince}
	f.local = client.Get[*kueue.LocalQueue](c.Cache, w.Namespace, string(w.Spec.QueueName))
	f.cluster = client.Get[*kueue.ClusterQueue](c.Cache, "", string(clusterQueueOf(w, f.local)))
	return f
}

func (c controller) reconcile(ctx context.Context, key client.Key) error {
	now, presentSince := c.presence.observe(time.Now)
	switch key.Type {
	case reflect.TypeFor[*heartbeat]():
		c.queue.AddAfter(key, heartbeatInterval)
	case reflect.TypeFor[*sweep]():
		for _, w := range client.ListAll[*kueue.Workload](c.Cache) {
			c.consider(w, now)
		}
	default:
		if w := client.Get[*kueue.Workload](c.Cache, key.Namespace, key.Name); w != nil {
			return c.carryOut(ctx, key, decide(c.factsOf(w, now, presentSince)))
		}
	}
	return nil
}

// carryOut needs no second look after a write, which comes back as a change.
func (c controller) carryOut(ctx context.Context, key client.Key, p plan) (err error) {
	switch p.verb {
	case leave:
		if !p.recheck.IsZero() {
			c.queue.AddAfter(key, time.Until(p.recheck))
		}
	case writeStatus:
		err = c.Client.UpdateStatus(ctx, p.object)
	case writeObject:
		err = c.Client.Update(ctx, p.object)
	case deleteObject:
		err = c.Client.Delete(ctx, p.object, "")
	}
	if err == nil && p.event.Reason != "" {
		p.event.Source = "workload-controller"
		c.Events.Record(p.object, p.event)
	}
	return err
}
