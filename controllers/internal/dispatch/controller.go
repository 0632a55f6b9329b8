// Package dispatch answers MultiKueue's admission check. It sends copies of a Workload to member clusters, as a
// dispatcher nominates them or as its Placement says, starts the right ones, and brings their status back.
//
// It never talks to a member. It writes a Delivery for each copy, which a courier carries out, here or in an agent.
// The rules are one pure function, decide. This file feeds it and carries out its plan.
package dispatch

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
)

const (
	// workers wait for the disk several times for each Workload.
	workers = 32
	// sweepDelay lets the changes of many members share one pass over the Workloads.
	sweepDelay = 20 * time.Millisecond
	source     = "multikueue-controller"
)

// sweep is the type of the key that stands for all Workloads.
type sweep struct{}

type controller struct {
	reconcile.Env
	queue *reconcile.Queue
	began time.Time

	lock sync.Mutex
	// deliveries is by Workload and name.
	deliveries map[client.Key]map[string]*delivery
	// downSince has the members that were not ready when last looked at. A new term gives each its full time again.
	downSince map[string]time.Time
}

func keyFor(namespace, name string) client.Key {
	return client.KeyFor[*kueue.Workload](namespace, name)
}

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := &controller{Env: env, queue: queue, began: time.Now(), deliveries: map[client.Key]map[string]*delivery{}, downSince: map[string]time.Time{}}
	queue.Workers = workers
	env.Members.Listen(func(name string) {
		c.member(name)
		c.sweepSoon()
	})
	env.Cache.Listen(c.notice)
	if env.Jobs != nil {
		env.Jobs.ListenToDelegated(func(w *kueue.Workload) { queue.Add(client.KeyOf(w)) })
	}
	return c.reconcile
}

func (c *controller) sweepSoon() {
	c.queue.AddAfter(client.Key{Type: reflect.TypeFor[*sweep]()}, sweepDelay)
}

func (c *controller) notice(changes []client.Change) {
	for _, change := range changes {
		switch object := change.Latest().(type) {
		case *delivery:
			c.queue.Add(c.file(object, change.New == nil))
		case *kueue.Workload:
			c.consider(object)
		case *v1alpha1.Placement:
			c.queue.Add(keyFor(object.Namespace, object.Name))
		case *v1alpha1.PlacementPolicy:
			c.sweepSoon()
		case *v1alpha1.MemberCluster:
			if multikueue.ChangesMembers(change) {
				c.member(object.Name)
				c.sweepSoon()
			}
		default:
			if multikueue.ChangesMembers(change) {
				c.sweepSoon()
			}
		}
	}
}

// consider is called for every change to every Workload, most of which go nowhere.
func (c *controller) consider(w *kueue.Workload) {
	key := client.KeyOf(w)
	if multikueue.AdmissionCheckOf(c.Cache, w) != nil || len(c.deliveriesOf(key)) > 0 {
		c.queue.Add(key)
	}
}

func (c *controller) file(d *delivery, deleted bool) client.Key {
	key := keyFor(d.Spec.Copy.Namespace, d.Spec.Copy.Workload)
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.deliveries[key] == nil {
		c.deliveries[key] = map[string]*delivery{}
	}
	if c.deliveries[key][d.Name] = d; deleted {
		delete(c.deliveries[key], d.Name)
	}
	if len(c.deliveries[key]) == 0 {
		delete(c.deliveries, key)
	}
	return key
}

func (c *controller) deliveriesOf(key client.Key) []*delivery {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.deliveries[key] == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(c.deliveries[key]), byName)
}

// member also notes when a cluster was first seen to be down.
func (c *controller) member(name string) (m member) {
	c.lock.Lock()
	defer c.lock.Unlock()
	ready := false
	if pulling := multikueue.Pulls(c.Cache, name); pulling != nil {
		m.known, ready = true, meta.IsStatusConditionTrue(pulling.Status.Conditions, v1alpha1.MemberReady)
	} else if client.Get[*kueue.MultiKueueCluster](c.Cache, "", name) != nil {
		connection := c.Members.Get(name)
		m.known, m.pushed, m.untried, ready = true, true, !connection.Tried, connection.Config != nil
	}
	if _, wasDown := c.downSince[name]; ready {
		delete(c.downSince, name)
	} else if !wasDown {
		c.downSince[name] = time.Now()
	}
	m.downSince = c.downSince[name]
	return m
}

func (c *controller) factsOf(key client.Key) facts {
	// The Deliveries are read first. Then a Workload that is missing cannot be one that the cache has yet to show.
	f := facts{deliveries: c.deliveriesOf(key), settings: c.Settings.MultiKueue, began: c.began, now: time.Now()}
	// One decision sees each member in one state.
	seen := map[string]member{}
	f.member = func(name string) member {
		if _, found := seen[name]; !found {
			seen[name] = c.member(name)
		}
		return seen[name]
	}
	if f.w = client.Get[*kueue.Workload](c.Cache, key.Namespace, key.Name); f.w == nil {
		return f
	}
	if c.Jobs != nil {
		f.owner = c.Jobs.OwnerOf(f.w)
	}
	f.check, _ = multikueue.CheckOf(c.Cache, f.w)
	// A member counts as tried only after the Deliveries have what runs there.
	for _, name := range f.check.Clusters {
		f.member(name)
	}
	if again := c.deliveriesOf(key); !slices.Equal(again, f.deliveries) {
		return c.factsOf(key)
	}
	if f.w.Status.Admission != nil {
		f.governed, f.placement = placement.PolicyFor(c.Cache, f.w) != nil, placement.Of(c.Cache, f.w)
	}
	return f
}

func (c *controller) reconcile(ctx context.Context, key client.Key) error {
	if key.Type == reflect.TypeFor[*sweep]() {
		for _, d := range client.List[*delivery](c.Cache, "") {
			c.queue.Add(keyFor(d.Spec.Copy.Namespace, d.Spec.Copy.Workload))
		}
		for _, w := range client.ListAll[*kueue.Workload](c.Cache) {
			c.consider(w)
		}
		return nil
	}
	f := c.factsOf(key)
	p := decide(f)
	if !p.recheck.IsZero() {
		c.queue.AddAfter(key, time.Until(p.recheck))
	}
	err := c.carryOut(ctx, f, p)
	switch {
	case apierrors.IsAlreadyExists(err):
		// Mostly the cache is behind. But another Workload's copy can have the name, and its end queues only that one.
		c.queue.AddRateLimited(key)
		return nil
	case client.IsRefusal(err) && f.w != nil:
		c.Events.Record(f.w, events.Event{Warning: true, Source: source, Reason: eventReason, Message: "Could not be delivered: " + err.Error()})
	case err == nil && p.event.Reason != "":
		p.event.Source = source
		c.Events.Record(f.w, p.event)
	}
	return err
}

func (c *controller) carryOut(ctx context.Context, f facts, p plan) error {
	if p.job != nil {
		// A status that the host will not take must not keep the work from going on, or from ending.
		if err := c.Jobs.WriteStatus(ctx, f.owner, p.job); client.IsRefusal(err) {
			c.Events.Record(f.owner.Object, events.Event{Warning: true, Source: source, Reason: eventReason, Message: "Could not copy the status: " + err.Error()})
		} else if err != nil {
			return err
		}
	}
	// These are for different members, and share commits.
	var writes errgroup.Group
	for _, d := range p.update {
		writes.Go(func() error { return c.Client.Update(ctx, d) })
	}
	for _, d := range p.remove {
		writes.Go(func() error { return c.Client.Delete(ctx, d, "") })
	}
	for _, d := range p.create {
		writes.Go(func() error { return c.Client.Create(ctx, d) })
	}
	err := writes.Wait()
	if err == nil && p.placement != nil {
		err = c.Client.UpdateStatus(ctx, p.placement)
	}
	if err == nil && p.workload != nil {
		err = c.Client.UpdateStatus(ctx, p.workload)
	}
	return err
}
