// Package courier carries out the Deliveries of one member cluster, and reports what comes of them. The manager runs
// a Courier for each member that it pushes to, and an agent runs one for its own cluster.
//
// The rules are one pure function, decide. Each Courier has its own workers, so a member that is slow or gone
// holds up no other.
package courier

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/fence"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/multikueue"
)

const (
	// workers mostly wait for the member.
	workers = 8

	probeTimeout   = 10 * time.Second
	requestTimeout = 30 * time.Second
	syncTimeout    = 2 * time.Minute

	// A failed step is tried again after a delay that doubles between these.
	minRetryDelay, maxRetryDelay = 10 * time.Millisecond, 10 * time.Second
)

// Orders is a member's Deliveries, where the manager stores them. Get and List read a cache.
type Orders interface {
	// Get returns nil if there is none of that name.
	Get(name string) *v1alpha1.Delivery
	List() []*v1alpha1.Delivery
	Create(ctx context.Context, order *v1alpha1.Delivery) error
	UpdateStatus(ctx context.Context, order *v1alpha1.Delivery) error
}

// Courier serves one member. Its exported fields are set before Run, and then not changed.
type Courier struct {
	// Cluster is the member's name on the manager.
	Cluster string
	// Origin is the label on all that it creates. It touches nothing else.
	Origin string
	Orders Orders
	// Kinds are those that a Configuration describes. It carries them besides the ones that Sluice knows.
	Kinds []v1alpha1.JobKind
	// ProbeInterval is how often it asks whether the member is still there, or there again.
	ProbeInterval time.Duration
	// CollectInterval is how often it removes the copies that have no order and never started. 0 is never.
	CollectInterval time.Duration

	current atomic.Pointer[session]
}

// Notify is for each creation, change and deletion of one of the member's Deliveries. It does not block.
func (c *Courier) Notify(order *v1alpha1.Delivery) {
	if s := c.current.Load(); s != nil {
		s.queue.Add(keyFor(order))
	}
}

func keyFor(order *v1alpha1.Delivery) types.NamespacedName {
	return types.NamespacedName{Namespace: order.Spec.Copy.Namespace, Name: order.Spec.Copy.Name}
}

// Run keeps connecting until ctx ends. It calls report with the cause each time that the member cannot be reached,
// and with nil once it is connected and the manager has been told of all that runs there.
func (c *Courier) Run(ctx context.Context, config *rest.Config, report func(error)) {
	for {
		err := c.serve(ctx, config, func() { report(nil) })
		if ctx.Err() != nil {
			return
		} else if errors.Is(err, errKindsChanged) {
			continue
		}
		report(err)
		select {
		case <-time.After(c.ProbeInterval):
		case <-ctx.Done():
			return
		}
	}
}

// session is one period of being connected.
type session struct {
	*Courier
	config   *rest.Config
	portable []jobs.Portable
	member   *member
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName]
	// doomed has the copies that the last collection found without an order.
	doomed atomic.Pointer[map[types.NamespacedName]bool]
}

func (c *Courier) serve(ctx context.Context, given *rest.Config, connected func()) error {
	config := rest.CopyConfig(given)
	// With a dialer of its own it gets a transport of its own, and none of the dead connections of the last session.
	config.Dial = (&net.Dialer{Timeout: probeTimeout}).DialContext
	// A member warns of each field that it ignores, for each copy.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.Wrap(fence.Transport)
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(transport.Transport)
	portable := frameworks.Portable(c.Kinds...)
	m, err := connect(ctx, config, transport, c.Origin, portable)
	if err != nil {
		return err
	}
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](minRetryDelay, maxRetryDelay)
	s := &session{Courier: c, config: config, portable: portable, member: m, queue: workqueue.NewTypedRateLimitingQueue(backoff)}
	var running sync.WaitGroup
	defer running.Wait()
	defer s.queue.ShutDown()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	running.Go(func() { every(ctx, c.ProbeInterval, func() { endOnError(end, m.probe(ctx)) }) })
	if err := m.watch(ctx, &running, s.queue.Add); err != nil {
		return err
	}
	c.current.Store(s)
	defer c.current.Store(nil)
	for _, order := range c.Orders.List() {
		c.Notify(order)
	}
	if s.survey(ctx); ctx.Err() == nil {
		connected()
	}
	for range workers {
		running.Go(func() { s.work(ctx, end) })
	}
	if c.CollectInterval > 0 {
		running.Go(func() { every(ctx, c.CollectInterval, s.collect) })
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func endOnError(end context.CancelCauseFunc, err error) {
	if err != nil {
		end(err)
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-time.After(interval):
			do()
		case <-ctx.Done():
			return
		}
	}
}

// survey reports what has started, which a manager that is behind must know before it starts anything.
func (s *session) survey(ctx context.Context) {
	for _, key := range s.member.keys() {
		// The key is in the queue too, where an error is dealt with.
		if sc, _, err := s.look(ctx, task{key: key}); err == nil && sc.isStarted() && (sc.order == nil || !sc.order.Spec.Started) {
			_ = s.attend(ctx, task{key: key})
		}
	}
}

func (s *session) work(ctx context.Context, end context.CancelCauseFunc) {
	for key, stopped := s.queue.Get(); !stopped && ctx.Err() == nil; key, stopped = s.queue.Get() {
		switch err := s.attend(ctx, task{key: key}); {
		case err == nil || ctx.Err() != nil:
			s.queue.Forget(key)
		case errors.Is(err, errKindsChanged):
			end(err)
		case apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, errRefused):
			s.queue.AddRateLimited(key)
		default:
			klog.FromContext(ctx).Error(errors.New(s.redact(err)), "Could not deliver; will try again", "copy", key)
			s.queue.AddRateLimited(key)
		}
		s.queue.Done(key)
	}
}

func (s *session) redact(err error) string { return multikueue.Redact(err.Error(), s.config) }

// collect leaves the removal to the workers, which never look at one copy at the same time.
func (s *session) collect() {
	doomed := map[types.NamespacedName]bool{}
	for _, key := range s.member.keys() {
		if s.orderFor(key) == nil {
			doomed[key] = true
		}
	}
	s.doomed.Store(&doomed)
	for key := range doomed {
		s.queue.Add(key)
	}
}

func (s *session) isDoomed(key types.NamespacedName) bool {
	doomed := s.doomed.Load()
	return doomed != nil && (*doomed)[key]
}

// orderFor is nil if there is none.
func (c *Courier) orderFor(key types.NamespacedName) *v1alpha1.Delivery {
	return c.Orders.Get(multikueue.DeliveryName(c.Cluster, key.Namespace, key.Name))
}
