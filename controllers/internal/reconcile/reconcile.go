// Package reconcile is what the controllers have in common.
package reconcile

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/metrics"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/tenant/keeper"
)

// workers mostly wait for the disk, and concurrent writes share a commit.
const workers = 8

// Env is what a controller works with.
type Env struct {
	Settings *config.Settings
	Client   client.Client
	Cache    *client.Cache
	Events   *events.Recorder
	Queues   queuestatus.Source
	Quotas   Quotas
	// Autoscaling counts what the built-in autoscaler does.
	Autoscaling *metrics.Autoscaling
	// Members is filled by the multikueuecluster controller.
	Members   *multikueue.Connections
	Placement config.Placement
	// Plugins names those that are on.
	Plugins []string
	// KubeconfigDir is the absolute path under which members' kubeconfigs may be read. It is empty if there is none.
	KubeconfigDir string
	// Host and Jobs are nil when Sluice stands alone.
	Host *host.Host
	Jobs *jobs.Reconciler
}

// Quotas is what the controllers of tenant quotas need besides.
type Quotas struct {
	config.Quotas
	Keeper *keeper.Keeper
	// Enforced returns once the host asks about the writes that a quota limits, in the namespaces of its status.
	// It is nil if there is no host.
	Enforced func(context.Context, *quotav1.ClusterResourceQuota) error
}

// Func brings one object to where it should be. After an error it is called again, later.
type Func func(ctx context.Context, key client.Key) error

// Queue holds the keys that a controller has to look at.
type Queue struct {
	workqueue.TypedRateLimitingInterface[client.Key]
	// Workers may be set before Run.
	Workers int
	// backoff is the part of the rate limiter that each key has to itself.
	backoff workqueue.TypedRateLimiter[client.Key]
	running sync.WaitGroup
}

// NewQueue returns an empty queue. Run shuts it down.
func NewQueue(limits config.RateLimiter) *Queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[client.Key](limits.BaseDelay, limits.MaxDelay)
	bucket := &workqueue.TypedBucketRateLimiter[client.Key]{Limiter: rate.NewLimiter(rate.Limit(limits.QPS), limits.BucketSize)}
	return &Queue{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedMaxOfRateLimiter(backoff, bucket)), Workers: workers, backoff: backoff}
}

// Run works off the queue until ctx ends.
func (q *Queue) Run(ctx context.Context, reconcile Func) {
	for range q.Workers {
		q.Go(func() {
			for key, stopped := q.Get(); !stopped && ctx.Err() == nil; key, stopped = q.Get() {
				q.settle(ctx, key, reconcile(ctx, key))
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	q.running.Wait()
}

// Go is for a Func that starts something which lasts until its context ends. Run waits for that too.
func (q *Queue) Go(work func()) { q.running.Go(work) }

func (q *Queue) settle(ctx context.Context, key client.Key, err error) {
	defer q.Done(key)
	if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
		q.Forget(key)
		return
	}
	if client.IsRefusal(err) {
		klog.FromContext(ctx).Error(err, "Could not reconcile; will try again when the object changes", "object", key)
		q.Forget(key)
		return
	}
	// A conflict only means that the cache was a moment behind. A burst has thousands, so they spare the bucket.
	if apierrors.IsConflict(err) {
		q.AddAfter(key, q.backoff.When(key))
		return
	}
	klog.FromContext(ctx).Error(err, "Could not reconcile; will try again", "object", key)
	q.AddRateLimited(key)
}

// Retried hides the type of an error from a host. A Queue gives up on a refusal, which only Sluice's own store makes for good.
func Retried(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(err.Error())
}

// OnChange calls handle for each object of type T that exists, and then for each change to one.
// Of old and now, one is nil for a creation or a deletion.
func OnChange[T client.Object](cache *client.Cache, handle func(key client.Key, old, now T)) {
	cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			if latest, ok := change.Latest().(T); ok {
				old, _ := change.Old.(T)
				now, _ := change.New.(T)
				handle(client.KeyOf(latest), old, now)
			}
		}
	})
}

// RemoveFinalizer writes the object without a finalizer, if it has it.
func RemoveFinalizer(ctx context.Context, c client.Client, object client.Object, finalizer string) error {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		return nil
	}
	edited := client.ShallowCopy(object)
	edited.SetFinalizers(slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(f string) bool { return f == finalizer }))
	return c.Update(ctx, edited)
}
