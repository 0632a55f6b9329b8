// Package keeper runs the ledger of tenant quotas for one term. It feeds it quotas and objects, stores its charges,
// and lets reviews, the scheduler and the controllers at it under one lock, which is never held across I/O.
package keeper

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/tenant/mapping"
)

// tick is how late anything that waits for a time can be.
const tick = 250 * time.Millisecond

// Config is what a Keeper works with.
type Config struct {
	// Cache has the quotas and the namespaces, and the objects of the Own resources, which map to their Go types.
	Cache *client.Cache
	Own   map[schema.GroupResource]reflect.Type
	// Client is for live reads of those.
	Client client.Client
	// Cluster has all other objects. It is nil when Sluice stands alone.
	Cluster Cluster
	Journal Journal
	// Shared says that other processes store the Own resources too.
	Shared bool
	// ResyncPeriod is how often each of the cluster's watched resources is listed again.
	ResyncPeriod time.Duration
}

// Keeper is safe for concurrent use.
type Keeper struct {
	config Config
	log    klog.Logger
	// resources is the reverse of config.Own.
	resources map[reflect.Type]schema.GroupResource
	// wake is raised when sources has changed, or ticking has become true.
	wake host.Signal

	lock    sync.Mutex
	ledger  *ledger.Ledger
	mapping *mapping.Mapping
	// quotas has the objects as the ledger knows them.
	quotas map[ledger.Quota]client.Object
	// localQueues counts them by namespace.
	localQueues map[string]int
	// sources has the resources that some quota counts.
	sources map[schema.GroupResource]*source
	// assumed has the Workloads whose admission the scheduler has decided and the cache has yet to show.
	assumed sets.Set[types.UID]
	// settled has the charges that are still to be deleted from the journal.
	settled []string
	// ticking is true while something waits for a time, and until the next tick.
	ticking            bool
	onChanged, onEased []func(ledger.Quota)
}

var _ tenant.Enforcer = (*Keeper)(nil)

// Start returns a keeper that has all the cache's objects and the charges of earlier terms. It must listen to the
// cache before the scheduler does, so that it is never behind.
func (c Config) Start(ctx context.Context) (*Keeper, error) {
	k := &Keeper{
		config: c, log: klog.FromContext(ctx), resources: map[reflect.Type]schema.GroupResource{}, wake: host.NewSignal(),
		ledger: ledger.New(), mapping: mapping.New(), quotas: map[ledger.Quota]client.Object{}, localQueues: map[string]int{},
		sources: map[schema.GroupResource]*source{}, assumed: sets.New[types.UID](),
	}
	for resource, kind := range c.Own {
		k.resources[kind] = resource
	}
	k.mapping.Listen(joiner{k.ledger})
	c.Cache.Listen(k.follow)
	return k, k.restoreCharges(ctx)
}

// joiner keeps the ledger in step with the mapping.
type joiner struct{ ledger *ledger.Ledger }

func (j joiner) AddMapping(quota, namespace string) {
	j.ledger.Join(ledger.Quota{Name: quota}, namespace)
}

func (j joiner) RemoveMapping(quota, namespace string) {
	j.ledger.Leave(ledger.Quota{Name: quota}, namespace)
}

// Run watches what the quotas count, and does what is due, until ctx ends. While nothing waits for a time it sleeps.
func (k *Keeper) Run(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	reading := new(sync.Mutex)
	for {
		var due <-chan time.Time
		k.locked(func() {
			k.ledger.Expire(time.Now())
			for _, s := range k.sources {
				if s.stop == nil && k.isWatched(s.resource) {
					ctx, stop := context.WithCancel(ctx)
					s.stop = stop
					background.Go(func() { k.watch(ctx, s) })
				}
			}
			if k.ticking {
				due = time.After(tick)
			}
		})
		// A host that is slow to answer live reads must hold up nothing else.
		if due != nil && reading.TryLock() {
			background.Go(func() {
				defer reading.Unlock()
				k.lapseCharges(ctx)
			})
		}
		k.deleteSettled(ctx)
		select {
		case <-due:
			k.locked(func() { k.ticking = k.waitsForTime() })
		case <-k.wake:
		case <-ctx.Done():
			k.deleteSettled(context.WithoutCancel(ctx))
			return nil
		}
	}
}

// locked runs a step on the ledger, and passes on the news.
func (k *Keeper) locked(step func()) {
	k.lock.Lock()
	defer k.lock.Unlock()
	step()
	news := k.ledger.TakeNews()
	for _, charge := range news.Settled {
		if k.isJournaled(charge.Resource) {
			k.settled = append(k.settled, charge.ID)
		}
	}
	if !k.ticking && k.waitsForTime() {
		k.ticking = true
		k.wake.Raise()
	}
	tell(k.onChanged, news.Changed)
	tell(k.onEased, news.Eased)
}

func (k *Keeper) waitsForTime() bool { return len(k.settled) > 0 || k.ledger.WaitsForTime() }

func tell(listeners []func(ledger.Quota), quotas []ledger.Quota) {
	for _, listener := range listeners {
		for _, quota := range quotas {
			listener(quota)
		}
	}
}
