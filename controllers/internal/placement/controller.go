// Package placement follows the member clusters, and writes the Placement of each Workload that a policy picks.
package placement

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/estimator"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/internal/workload"
)

// wakeInterval is how often the Workloads that wait are tried again while the members keep changing.
const wakeInterval = 500 * time.Millisecond

type controller struct {
	reconcile.Env
	queue    *reconcile.Queue
	pipeline pipeline.Pipeline
	portable []jobs.Portable
	// estimators is nil if they are off. asking bounds the inquiries in flight.
	estimators *estimator.Client
	asking     chan struct{}
	// wake has the Workloads that wait tried again, soon.
	wake func()

	// lock makes decisions take turns, so that each sees the room that the one before has promised.
	// No listener takes it, and nothing is written or asked under it.
	lock      sync.Mutex
	members   map[string]*member
	promises  promises
	waiting   map[client.Key]*kueue.Workload
	inquiries map[client.Key]*inquiry
}

func memberKey(name string) client.Key { return client.KeyFor[*v1alpha1.MemberCluster]("", name) }

func workloadKey(object client.Object) client.Key {
	return client.KeyFor[*kueue.Workload](object.GetNamespace(), object.GetName())
}

// Two keys stand for no object.
func rulesChanged() client.Key { return client.KeyFor[*v1alpha1.PlacementPolicy]("", "") }
func roomChanged() client.Key  { return client.KeyFor[*v1alpha1.Placement]("", "") }

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	return newController(env, queue).reconcile
}

func newController(env reconcile.Env, queue *reconcile.Queue) *controller {
	paced := reconcile.Paced(queue, func(client.Key) time.Duration { return wakeInterval })
	c := &controller{
		Env: env, queue: queue, pipeline: pipeline.Plugins().Only(env.Plugins), wake: func() { paced(roomChanged()) },
		members: map[string]*member{}, promises: newPromises(), waiting: map[client.Key]*kueue.Workload{}, inquiries: map[client.Key]*inquiry{},
		portable: frameworks.Portable(env.Settings.JobKinds...), asking: make(chan struct{}, maxInquiries),
	}
	if env.Placement.EnableEstimator {
		var services corev1client.ServiceInterface
		if env.Host != nil {
			services = env.Host.Client.CoreV1().Services(env.Host.Namespace)
		}
		c.estimators = estimator.NewClient(env.Placement, services)
	}
	env.Members.Listen(func(name string) { queue.Add(memberKey(name)) })
	env.Cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			c.notice(change, paced)
		}
	})
	return c
}

func (c *controller) notice(change client.Change, paced func(client.Key)) {
	isEdit := func() bool {
		return change.Old == nil || change.New == nil || change.Old.GetGeneration() != change.New.GetGeneration() ||
			!equality.Semantic.DeepEqual(change.Old.GetLabels(), change.New.GetLabels())
	}
	switch object := change.Latest().(type) {
	case *kueue.Workload:
		if len(object.Status.AdmissionChecks) > 0 || client.Get[*v1alpha1.Placement](c.Cache, object.Namespace, object.Name) != nil {
			c.queue.Add(workloadKey(object))
		}
	case *v1alpha1.Placement:
		c.queue.Add(workloadKey(object))
	case *v1alpha1.MemberCluster, *kueue.MultiKueueCluster:
		if c.queue.Add(memberKey(object.GetName())); isEdit() {
			c.wake()
		}
	case *v1alpha1.PlacementPolicy, *kueue.MultiKueueConfig, *kueue.AdmissionCheck:
		if isEdit() {
			paced(rulesChanged())
		}
	}
}

func (c *controller) reconcile(ctx context.Context, key client.Key) error {
	switch {
	case key == rulesChanged():
		// Push members are surveyed only while there is a use for it.
		for _, cluster := range client.List[*kueue.MultiKueueCluster](c.Cache, "") {
			c.queue.Add(memberKey(cluster.Name))
		}
		c.addInOrder(slices.DeleteFunc(client.ListAll[*kueue.Workload](c.Cache), func(w *kueue.Workload) bool {
			return len(w.Status.AdmissionChecks) == 0 || !workload.HoldsQuota(w)
		}))
	case key == roomChanged():
		c.lock.Lock()
		waiting := slices.Collect(maps.Values(c.waiting))
		c.lock.Unlock()
		c.addInOrder(waiting)
	case key.Type == reflect.TypeFor[*v1alpha1.MemberCluster]():
		return c.reconcileMember(ctx, key.Name)
	default:
		return c.reconcileWorkload(ctx, key)
	}
	return nil
}

// addInOrder offers room to the highest priority first, and then to the oldest.
func (c *controller) addInOrder(workloads []*kueue.Workload) {
	slices.SortFunc(workloads, func(a, b *kueue.Workload) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.Priority, 0), ptr.Deref(a.Spec.Priority, 0)), workload.QueuedAt(a).Compare(workload.QueuedAt(b)))
	})
	for _, w := range workloads {
		c.queue.Add(workloadKey(w))
	}
}
