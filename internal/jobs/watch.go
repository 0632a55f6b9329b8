package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
)

const (
	// A kind that is installed and cannot be read is tried again after firstRetry, and then ever more rarely.
	firstRetry, lastRetry = 100 * time.Millisecond, time.Minute
	// patience is how long a term's start waits for such a kind, and how long its failure is no news.
	patience = 15 * time.Second
)

// watch returns once all kinds that can be read have been. It then follows the custom ones as they come and go.
func (r *Reconciler) watch(ctx context.Context) error {
	var following sync.WaitGroup
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.stopInformers = func() {
		stop()
		following.Wait()
	}
	defer context.AfterFunc(ctx, stop)()

	changed := map[*watched]host.Signal{}
	for _, kind := range r.kinds {
		changed[kind] = host.NewSignal()
	}
	definitions, err := r.host.WatchDefinitions(watching, func() {
		for _, signal := range changed {
			signal.Raise()
		}
	})
	if err != nil {
		return err
	}
	r.cache.Listen(r.notice)
	var first sync.WaitGroup
	for kind, signal := range changed {
		first.Add(1)
		following.Go(func() { r.follow(watching, kind, definitions, signal, sync.OnceFunc(first.Done)) })
	}
	first.Wait()
	return context.Cause(ctx)
}

// follow watches a kind whenever it is installed. One whose operator is broken holds up nothing but its own jobs.
func (r *Reconciler) follow(ctx context.Context, kind *watched, definitions cache.Store, changed host.Signal, tried func()) {
	defer tried()
	defer kind.close()
	log := klog.FromContext(ctx).WithValues("framework", kind.Kind().Framework)
	var failingSince time.Time
	delay, reported, isLate := firstRetry, "", false
	for ctx.Err() == nil {
		_, defined, _ := definitions.GetByKey(kind.Kind().resource().GroupResource().String())
		kind.installed.Store(defined || !kind.Kind().Custom)
		began := time.Now()
		var err error
		if !kind.installed.Load() && kind.close() {
			log.Info("No longer queueing a kind: its CustomResourceDefinition is gone")
			r.addJobsOf(kind)
		} else if kind.isUnreadable() {
			err = r.openAndRecover(ctx, kind, isLate)
		}
		var retry <-chan time.Time
		if err == nil {
			failingSince, delay, reported = time.Time{}, firstRetry, ""
		} else {
			failingSince, retry, delay = cmp.Or(failingSince, began), time.After(delay), min(2*delay, lastRetry)
		}
		lasts := err != nil && time.Since(failingSince) >= patience
		if lasts && ctx.Err() == nil && err.Error() != reported {
			if reported = err.Error(); apierrors.IsNotFound(err) {
				log.Info("Not queueing a kind: the host does not serve this version of it", "version", kind.Kind().Version)
			} else {
				log.Error(err, "Cannot read a kind, so its jobs neither start nor stop; will try again")
			}
		}
		if err == nil || lasts || apierrors.IsNotFound(err) {
			isLate = true
			tried()
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// openAndRecover believes the running jobs of a late kind, as the term's start would have.
func (r *Reconciler) openAndRecover(ctx context.Context, kind *watched, isLate bool) error {
	// An informer would wait in silence for a host whose cache cannot fill, as when a conversion webhook is down.
	if kind.Kind().Custom {
		probing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if _, err := kind.ListWatch(r.host, metav1.NamespaceAll).ListWithContext(probing, metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
	}
	kind.catchingUp.Store(isLate)
	defer r.addJobsOf(kind)
	defer kind.catchingUp.Store(false)
	if err := r.open(ctx, kind); err != nil || !isLate {
		return err
	}
	return r.settle(ctx, slices.DeleteFunc(r.jobsOf(kind), func(k key) bool { return !r.isAhead(k) }), recovering)
}

// open returns once the kind's informers are filled.
func (r *Reconciler) open(ctx context.Context, kind *watched) (err error) {
	var running sync.WaitGroup
	ctx, cancel := context.WithCancelCause(ctx)
	i := &informers{referred: map[schema.GroupVersionResource]cache.SharedIndexInformer{}, stop: func() {
		cancel(nil)
		running.Wait()
	}}
	start := func(informer cache.SharedIndexInformer, handle func(old, now Object)) error {
		err := errors.Join(inform.OnChange(informer, handle), informer.SetTransform(withoutManagedFields), informer.SetWatchErrorHandlerWithContext(kind.onWatchError(cancel)))
		if err != nil {
			return err
		}
		running.Go(func() { informer.RunWithContext(ctx) })
		cache.WaitFor(ctx, "", informer.HasSyncedChecker())
		return context.Cause(ctx)
	}
	if referrer, refers := kind.Queuer.(Referrer); refers {
		for _, resource := range referrer.Referred() {
			i.referred[resource] = cache.NewSharedIndexInformer(inform.ListWatch(r.host.Dynamic.Resource(resource)), new(unstructured.Unstructured), 0, nil)
			if err == nil {
				err = start(i.referred[resource], func(_, _ Object) { r.addJobsOf(kind) })
			}
		}
	}
	// Recovery must not miss a job that runs.
	current := inform.Current(kind.ListWatch(r.host, metav1.NamespaceAll), r.selector(kind.Kind()))
	if i.jobs = cache.NewSharedIndexInformer(current, kind.New(), 0, kind.indexers()); err == nil {
		err = start(i.jobs, func(old, now Object) { r.noticeObject(kind, old, now) })
	}
	if err != nil {
		i.stop()
		return fmt.Errorf("watching %s: %w", kind.Kind().resource().GroupResource(), err)
	}
	kind.open.Store(i)
	if kind.Kind().Custom {
		klog.FromContext(ctx).Info("Queueing a kind", "framework", kind.Kind().Framework)
	}
	return nil
}

func withoutManagedFields(object any) (any, error) {
	object.(Object).SetManagedFields(nil)
	return object, nil
}

// noticeObject queues the jobs that a change to one of the host's objects concerns.
func (r *Reconciler) noticeObject(kind *watched, old, now Object) {
	add := func(object Object) {
		r.queue.Add(kind.keyOf(object))
		if listener := r.listener.Load(); listener != nil {
			(*listener)(kind, object)
		}
	}
	if old != nil && now != nil && kind.keyOf(old) != kind.keyOf(now) {
		add(old)
	}
	add(cmp.Or(now, old))
}

func (r *Reconciler) addJobsOf(kind *watched) { r.add(r.jobsOf(kind)) }
