package keeper

import (
	"context"
	"errors"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// listPatience is how long a first list may take before the quotas' status goes on without it.
const listPatience = 3 * time.Second

var errSlowList = errors.New("its objects have not been listed yet")

// retryDelays end at the interval at which Kubernetes' own quota controller looks for new resources.
func retryDelays() wait.Backoff {
	return wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}
}

// watch keeps the ledger's objects of one resource current until ctx ends.
func (k *Keeper) watch(ctx context.Context, s *source) {
	slow := time.AfterFunc(listPatience, func() {
		k.onSource(s, func() {
			if s.isStarting() {
				k.setTrouble(s, errSlowList)
			}
		})
	})
	defer slow.Stop()
	for delays := retryDelays(); ctx.Err() == nil; {
		round, end := context.WithTimeout(ctx, k.config.ResyncPeriod)
		go func() {
			select {
			case <-s.again:
				end()
			case <-round.Done():
			}
		}()
		began := time.Now()
		if err := k.listAndWatch(round, s); err != nil && round.Err() == nil {
			k.onSource(s, func() { k.failed(s, err) })
		}
		if time.Since(began) > retryDelays().Cap {
			delays = retryDelays()
		}
		select {
		case <-time.After(delays.Step()):
		case <-round.Done():
		}
		end()
	}
}

func (k *Keeper) failed(s *source, err error) {
	if errors.Is(err, ErrNotServed) && s.feed != nil {
		s.feed, s.listed = nil, false
		k.ledger.StopCounting(s.resource)
	}
	k.setTrouble(s, err)
}

func (k *Keeper) listAndWatch(ctx context.Context, s *source) error {
	feed, err := k.config.Cluster.Find(ctx, s.resource)
	if err != nil {
		return err
	}
	k.onSource(s, func() {
		if s.feed = feed; errors.Is(s.trouble, ErrNotServed) {
			k.setTrouble(s, errSlowList)
		}
	})
	return cache.NewReflectorWithOptions(feed, evaluator.For(s.resource).New(), &observer{Keeper: k, source: s}, cache.ReflectorOptions{
		Name: "quota of " + s.resource.String(), Logger: &k.log,
	}).ListAndWatchWithContext(ctx)
}

// observer takes a reflector's objects straight into the ledger, so that only their costs are kept.
type observer struct {
	*Keeper
	source *source
	// last is shared with the next object if that costs the same, as the Pods of one controller do.
	last *evaluator.Cost
}

var _ cache.TransformingStore = (*observer)(nil)

// evaluated is what the reflector holds of an object while a list streams in.
type evaluated struct {
	metav1.ObjectMeta
	object ledger.Object
}

func (*evaluated) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e *evaluated) DeepCopyObject() runtime.Object { return new(*e) }

func (o *observer) objectOf(item any) ledger.Object {
	if e, ok := item.(*evaluated); ok {
		return e.object
	}
	object := evaluate(o.source.resource, item.(client.Object))
	if !object.Cost.Equal(o.last) {
		o.last = object.Cost
	}
	object.Cost = o.last
	return object
}

func (o *observer) Transformer() cache.TransformFunc {
	return func(item any) (any, error) {
		object := o.objectOf(item)
		return &evaluated{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name}, object: object}, nil
	}
}

func (o *observer) Add(item any) error { return o.Update(item) }

func (o *observer) Update(item any) error {
	object := o.objectOf(item)
	o.onSource(o.source, func() { o.ledger.Observe(object) })
	return nil
}

func (o *observer) Delete(item any) error {
	object := item.(client.Object)
	o.onSource(o.source, func() { o.ledger.Forget(keyOf(o.source.resource, object), object.GetUID()) })
	return nil
}

func (o *observer) Replace(items []any, _ string) error {
	objects := make([]ledger.Object, len(items))
	for i, item := range items {
		objects[i] = o.objectOf(item)
	}
	o.onSource(o.source, func() {
		o.ledger.Count(o.source.resource, objects)
		o.source.listed = true
		o.setTrouble(o.source, nil)
	})
	return nil
}

func (*observer) Resync() error { return nil }
