package jobs

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/tenant"
)

// workers mostly wait for the host.
const workers = 32

// Config is what a Reconciler works with.
type Config struct {
	Scope       *Scope
	RateLimiter config.RateLimiter
	Client      client.Client
	Cache       *client.Cache
	Events      *events.Recorder
}

// Reconciler keeps jobs and their Workloads in step, for one term.
type Reconciler struct {
	*view
	events *events.Recorder
	queue  workqueue.TypedRateLimitingInterface[key]
	// turn is held from taking a key until its first wait. So Workloads are stored in the order of their
	// jobs, and a later job cannot take quota before the scheduler has heard of an earlier one.
	turn sync.Mutex

	stopInformers func()
	// listener, if set, hears of each object that is added or changed.
	listener atomic.Pointer[func(*watched, Object)]
	// blocked has the obstacle that each such job was last told of.
	blocked sync.Map
}

// Start watches the host's jobs, and returns once the Workloads in the cache agree with those that run.
// Nothing may be admitted before that. Run must follow, unless it fails.
func (c Config) Start(ctx context.Context) (*Reconciler, error) {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[key](c.RateLimiter.BaseDelay, c.RateLimiter.MaxDelay)
	r := &Reconciler{view: newView(c.Scope, c.Client, c.Cache), events: c.Events, queue: workqueue.NewTypedRateLimitingQueue(backoff)}
	err := r.watch(ctx)
	if err == nil {
		err = r.recover(ctx)
	}
	if err != nil {
		r.stopInformers()
		r.queue.ShutDown()
		return nil, err
	}
	return r, nil
}

// notice queues the jobs that changes in Sluice's cache concern.
func (r *Reconciler) notice(changes []client.Change) {
	unblocks := false
	for _, change := range changes {
		unblocks = unblocks || tenant.MayMakeRoom(change)
		switch object := change.Latest().(type) {
		case *kueue.Workload:
			r.add(r.file(change))
			unblocks = unblocks || change.New == nil || change.Old == nil && len(object.OwnerReferences) == 0
		case *kueue.WorkloadPriorityClass, *schedulingv1.PriorityClass, *kueue.ResourceFlavor:
			unblocks = unblocks || change.Old == nil
		case *corev1.Namespace:
			if change.Old == nil || !maps.Equal(change.Old.GetLabels(), object.Labels) {
				r.add(jobsIn(object.Name, r.kinds))
			}
		}
	}
	if unblocks {
		r.add(r.blockedJobs())
	}
}

func (r *Reconciler) add(keys []key) {
	for _, k := range keys {
		r.queue.Add(k)
	}
}

// blockedJobs is in the order of their arrival.
func (r *Reconciler) blockedJobs() []key {
	var blocked line
	for k := range r.blocked.Range {
		if objects := r.objectsOf(k.(key)); len(objects) > 0 {
			blocked.add(k.(key), objects[0])
		}
	}
	return blocked.keys()
}

// Run reconciles until ctx ends.
func (r *Reconciler) Run(ctx context.Context) error {
	defer r.stopInformers()
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for {
				r.turn.Lock()
				yield := sync.OnceFunc(r.turn.Unlock)
				k, stopped := r.queue.Get()
				if stopped || ctx.Err() != nil {
					yield()
					return
				}
				r.reconcile(ctx, k, yield)
				r.queue.Done(k)
			}
		})
	}
	<-ctx.Done()
	r.queue.ShutDown()
	running.Wait()
	return nil
}

func (r *Reconciler) reconcile(ctx context.Context, k key, yield func()) {
	p, err := r.step(ctx, k, leading, yield)
	// Left half done, an adoption would look like a job that runs without an admission.
	for p.adopts && p.verb != leave && (err == nil || isRace(err)) && ctx.Err() == nil {
		p, err = r.liveStep(ctx, k, recovering, liveJob)
	}
	switch {
	case ctx.Err() != nil:
	case isRace(err):
		r.queue.AddRateLimited(k)
	case err != nil && !client.IsRefusal(err):
		klog.FromContext(ctx).Error(err, "Could not reconcile; will try again", "job", k)
		r.queue.AddRateLimited(k)
	case err != nil:
		r.block(k, err)
	case p.obstacle != nil:
		r.block(k, p.obstacle)
	default:
		r.blocked.Delete(k)
		r.queue.Forget(k)
	}
	if p.recheck > 0 {
		r.queue.AddAfter(k, p.recheck)
	}
}

// isRace reports whether an error only means that a cache was a moment behind.
func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// block tells a job's user, once, what it waits for.
func (r *Reconciler) block(k key, obstacle error) {
	r.queue.AddRateLimited(k)
	if _, isJob := r.kinds[k.kind]; !isJob {
		return
	}
	if told, _ := r.blocked.Swap(k, obstacle.Error()); told != obstacle.Error() {
		r.tell(r.cachedFacts(k, leading), events.Event{Warning: true, Reason: "ErrWorkloadCompose", Message: obstacle.Error()})
	}
}

// step takes the next step for a job. It calls yield before it waits for anything.
func (r *Reconciler) step(ctx context.Context, k key, m mode, yield func()) (plan, error) {
	defer yield()
	if _, isJob := r.kinds[k.kind]; !isJob {
		var p plan
		for _, w := range r.workloadsOf(k) {
			p = decideOrphan(w, time.Now())
		}
		return p, r.carryOut(ctx, facts{}, p, yield)
	}
	// Nothing is known of its jobs. They are all queued once that changes.
	if kind := r.kinds[k.kind]; kind.isUnreadable() || m == leading && kind.catchingUp.Load() {
		return plan{}, nil
	}
	f := r.cachedFacts(k, m)
	if parent, _ := r.parentToRead(f); parent != nil || len(f.objects) > 0 && r.mayBeChild(f.adapter.Kind(), f.objects[0]) {
		yield()
		if err := errors.Join(r.addAncestor(ctx, &f), r.addParent(ctx, k, &f)); err != nil {
			return plan{}, err
		}
	}
	p := decide(f)
	if p.proof == cached {
		return p, r.carryOut(ctx, f, p, yield)
	}
	yield()
	confirmed, err := r.liveStep(ctx, k, m, p.proof)
	// The caches may be all that was wrong, but recovery is not over until they are right.
	confirmed.unsettled = confirmed.verb == leave && confirmed.obstacle == nil && (p.verb != leave || p.adopts)
	return confirmed, err
}

func (r *Reconciler) liveStep(ctx context.Context, k key, m mode, depth proof) (plan, error) {
	f, err := r.liveFacts(ctx, k, m, depth)
	if err != nil {
		return plan{}, err
	}
	p := decide(f)
	if p.proof > depth {
		return r.liveStep(ctx, k, m, p.proof)
	}
	return p, r.carryOut(ctx, f, p, func() {})
}

func (r *Reconciler) carryOut(ctx context.Context, f facts, p plan, yield func()) (err error) {
	if p.adopts {
		ctx = tenant.WithAdoption(ctx)
	}
	if p.verb == createWorkload {
		done := make(chan error, 1)
		r.client.QueueCreate(ctx, p.workload, func(err error) { done <- err })
		yield()
		return <-done
	}
	yield()
	switch p.verb {
	case leave:
		return nil
	case writeWorkload:
		err = r.client.Update(ctx, p.workload)
	case writeStatus:
		err = r.client.UpdateStatus(ctx, p.workload)
	case deleteWorkload:
		err = r.client.Delete(ctx, p.workload, "")
	case editJob:
		for _, edit := range p.edits {
			if err = r.write(ctx, f.adapter.Kind(), edit); err != nil {
				break
			}
			r.record(edit.Old, edit.Event)
		}
	}
	if err == nil && p.event.Reason != "" {
		r.tell(f, p.event)
	}
	return ignoreNotFound(err)
}

func (r *Reconciler) tell(f facts, event events.Event) {
	if len(f.objects) > 0 {
		r.record(situationOf(f).Lead, event)
	}
}

func (r *Reconciler) record(object Object, event events.Event) {
	if event.Reason != "" {
		event.Source = "sluice-job-controller"
		r.events.Record(object, event)
	}
}
