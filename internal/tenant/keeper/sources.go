package keeper

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// ErrNotServed is also for a resource that is not namespaced, or cannot be watched.
var ErrNotServed = errors.New("the server has no such namespaced resource")

// source is a resource that some quota counts. Each comes and fails by itself.
type source struct {
	resource schema.GroupResource
	// again has the watch begin anew. stop ends it, and is nil until it has begun.
	again host.Signal
	stop  context.CancelFunc

	// feed is nil while the resource is not known to be served.
	feed Feed
	// listed is whether the ledger has had its objects, and trouble is why it may not have them all.
	listed  bool
	trouble error
}

// isStarting is true until the first list has come, failed or been slow.
func (s *source) isStarting() bool { return !s.listed && s.trouble == nil }

// isWatched reports whether a resource's objects are the cluster's.
func (k *Keeper) isWatched(resource schema.GroupResource) bool {
	return k.config.Cluster != nil && k.config.Own[resource] == nil
}

// adjustSources makes the ledger have the objects that its quotas count, and no others.
func (k *Keeper) adjustSources() {
	limited, had := k.ledger.Limited(), len(k.sources) > 0
	for resource, s := range k.sources {
		if !limited.Has(resource) {
			delete(k.sources, resource)
			k.ledger.StopCounting(resource)
			if s.stop != nil {
				s.stop()
			}
		}
	}
	for resource := range limited {
		if k.sources[resource] == nil {
			k.sources[resource] = k.newSource(resource)
		}
	}
	// Reservations are followed for as long as anything is counted.
	if has := len(k.sources) > 0; has != had {
		for _, w := range client.ListAll[*kueue.Workload](k.config.Cache) {
			k.followWorkload(w, !has)
		}
	}
	k.wake.Raise()
}

func (k *Keeper) newSource(resource schema.GroupResource) *source {
	s := &source{resource: resource, again: host.NewSignal()}
	switch kind := k.config.Own[resource]; {
	case k.isWatched(resource):
	case kind != nil || resource == evaluator.Pods():
		// Standing alone there are no Pods, and their limits count what Workloads have reserved.
		var objects []ledger.Object
		for _, object := range k.config.Cache.OfType(kind) {
			objects = append(objects, evaluate(resource, object))
		}
		k.ledger.Count(resource, objects)
		s.listed = true
	default:
		s.trouble = ErrNotServed
	}
	return s
}

// onSource runs a step unless the source has been dropped, which its watch learns only later.
func (k *Keeper) onSource(s *source, step func()) {
	k.locked(func() {
		if k.sources[s.resource] == s {
			step()
		}
	})
}

// setTrouble needs the lock.
func (k *Keeper) setTrouble(s *source, trouble error) {
	if trouble != nil && (s.trouble == nil || s.trouble.Error() != trouble.Error()) {
		k.log.Info("Quotas cannot keep count of a resource", "resource", s.resource, "reason", trouble)
	}
	s.trouble = trouble
	k.ledger.Touch(s.resource)
}
