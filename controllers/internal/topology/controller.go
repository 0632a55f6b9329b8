// Package topology lets a deleted Topology go once no ResourceFlavor names it.
package topology

import (
	"context"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.OnChange(env.Cache, func(key client.Key, _, _ *kueue.Topology) { queue.Add(key) })
	// A flavor cannot change its topologyName.
	reconcile.OnChange(env.Cache, func(_ client.Key, old, now *kueue.ResourceFlavor) {
		if now == nil && old.Spec.TopologyName != nil {
			queue.Add(client.KeyFor[*kueue.Topology]("", string(*old.Spec.TopologyName)))
		}
	})
	return func(ctx context.Context, key client.Key) error {
		topology := env.Cache.Lookup(key)
		if topology == nil || topology.GetDeletionTimestamp() == nil {
			return nil
		}
		var users []string
		for _, flavor := range client.List[*kueue.ResourceFlavor](env.Cache, "") {
			if name := flavor.Spec.TopologyName; name != nil && string(*name) == key.Name {
				users = append(users, flavor.Name)
			}
		}
		if users == nil {
			return reconcile.RemoveFinalizer(ctx, env.Client, topology, kueue.ResourceInUseFinalizerName)
		}
		env.Events.Record(topology, events.Event{
			Warning: true, Source: "topology-controller", Reason: "InUse",
			Message: "Deletion waits until no ResourceFlavor names this Topology; " + slices.Min(users) + " does",
		})
		return nil
	}
}
