// Package nodegroup is the built-in autoscaler. It shows the cluster to package plan, and does what that says.
package nodegroup

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/nodegroup/plan"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/workload"
)

const (
	// gatherTime lets the Pods of one Job share a plan.
	gatherTime = 50 * time.Millisecond
	// Changes that ask for no node wait for leastRest, or for restFactor times what the last plan took.
	leastRest, restFactor = 250 * time.Millisecond, 10
	// retryDelay follows a failure. Without it, the status that each attempt stores would call for the next at once.
	retryDelay = time.Second
)

type controller struct {
	reconcile.Env
	queue   *reconcile.Queue
	options plan.Options
	rest    atomic.Int64

	// The rest belongs to the one key. watched is nil until the host's objects have been listed.
	watched *watched
	targets *targets
	// overwritten has the versions of the groups whose status has been written, until the cache has newer ones.
	overwritten sets.Set[string]
	// told is the last plan's notices.
	told      sets.Set[notice]
	notBefore time.Time
}

// Start sets the controller up. It watches nothing unless the Configuration asks for the built-in autoscaler.
//
// Controllers start after the jobs that run have been recovered, so the first plan knows their Workloads.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	if env.Settings.AutoscalerMode() != v1alpha1.AutoscalerBuiltin {
		return func(context.Context, client.Key) error { return nil }
	}
	// The scheduler logs the warning.
	plugins, _ := nodefit.Plugins(os.Getenv)
	c := &controller{Env: env, queue: queue, options: plan.OptionsOf(env.Settings.ClusterAutoscaler, plugins), overwritten: sets.New[string]()}
	c.targets = newTargets(env.Host, queue.Go, c.planSoon)
	env.Cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			switch change.Latest().(type) {
			case *v1alpha1.NodeGroup:
				c.planSoon()
			case *kueue.Workload:
				if holdsQuota(change.Old) || holdsQuota(change.New) {
					c.planLater()
				}
			case *corev1.LimitRange, *nodev1.RuntimeClass:
				c.planLater()
			}
		}
	})
	c.planSoon()
	return c.reconcile
}

// holdsQuota is false of the Workloads that no plan is shown, and of nil.
func holdsQuota(object client.Object) bool {
	w, ok := object.(*kueue.Workload)
	return ok && workload.HoldsQuota(w)
}

// planIn uses one key for all groups, since they compete for the same pods.
func (c *controller) planIn(delay time.Duration) {
	c.queue.AddAfter(client.KeyFor[*v1alpha1.NodeGroup]("", "*"), delay)
}

func (c *controller) planSoon() { c.planIn(gatherTime) }

func (c *controller) planLater() { c.planIn(max(leastRest, time.Duration(c.rest.Load()))) }

func (c *controller) reconcile(ctx context.Context, _ client.Key) error {
	if wait := time.Until(c.notBefore); wait > 0 {
		c.planIn(wait)
		return nil
	}
	if err := c.step(ctx); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not carry out all of a plan; will try again")
		c.notBefore = time.Now().Add(retryDelay)
		c.planIn(retryDelay)
	}
	return nil
}

func (c *controller) step(ctx context.Context) (err error) {
	if c.watched == nil {
		if c.watched, err = c.watch(ctx); err != nil {
			return err
		}
		context.AfterFunc(ctx, c.Autoscaling.Forget)
	}
	groups, err := c.groups(ctx)
	if err != nil {
		return err
	}
	state := c.state(c.targets.read(ctx, groups))
	began := time.Now()
	p := plan.Make(c.options, state, began)
	took := time.Since(began)
	c.rest.Store(int64(restFactor * took))
	c.Autoscaling.Planned(groups, took)

	if !p.Next.IsZero() {
		c.planIn(time.Until(p.Next))
	}
	if len(groups) > 0 {
		c.planIn(targetInterval)
	}
	return c.carryOut(ctx, p)
}

// groups never returns one that is older than the controller's own write. A plan would take the taint of a
// removal that it has not heard of for a leftover.
func (c *controller) groups(ctx context.Context) (groups []*v1alpha1.NodeGroup, _ error) {
	behind := sets.New[string]()
	for _, g := range client.List[*v1alpha1.NodeGroup](c.Cache, "") {
		if c.overwritten.Has(g.ResourceVersion) {
			behind.Insert(g.ResourceVersion)
			stored, err := c.Client.Get(ctx, client.KeyOf(g))
			if apierrors.IsNotFound(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			g = stored.(*v1alpha1.NodeGroup)
		}
		groups = append(groups, g)
	}
	// A cache that is behind may next show any of the versions in between.
	if len(behind) == 0 {
		clear(c.overwritten)
	}
	return groups, nil
}

func (c *controller) state(groups []plan.Group) *plan.State {
	state := c.watched.state()
	state.Groups = groups
	state.Workloads = slices.DeleteFunc(client.ListAll[*kueue.Workload](c.Cache), func(w *kueue.Workload) bool {
		if !workload.HoldsQuota(w) {
			return true
		}
		_, isSentAway := multikueue.CheckOf(c.Cache, w)
		return isSentAway
	})
	state.Flavors = client.List[*kueue.ResourceFlavor](c.Cache, "")
	state.LimitRanges = client.ListAll[*corev1.LimitRange](c.Cache)
	state.RuntimeClasses = client.List[*nodev1.RuntimeClass](c.Cache, "")
	return state
}

// isRace is for a write whose object has changed or gone since it was read. The change brings another plan.
func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

func unlessRace(err error) error {
	if isRace(err) {
		return nil
	}
	return err
}
