// Package resourceflavor lets a deleted ResourceFlavor go once no ClusterQueue lists it.
package resourceflavor

import (
	"context"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.OnChange(env.Cache, func(key client.Key, _, _ *kueue.ResourceFlavor) { queue.Add(key) })
	reconcile.OnChange(env.Cache, func(_ client.Key, old, now *kueue.ClusterQueue) {
		if old != nil && (now == nil || now.Generation != old.Generation) {
			for _, name := range workload.FlavorsOf(old) {
				queue.Add(client.KeyFor[*kueue.ResourceFlavor]("", string(name)))
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		flavor := client.Get[*kueue.ResourceFlavor](env.Cache, "", key.Name)
		if flavor == nil || flavor.DeletionTimestamp == nil {
			return nil
		}
		var users []string
		for _, q := range client.List[*kueue.ClusterQueue](env.Cache, "") {
			if slices.Contains(workload.FlavorsOf(q), kueue.ResourceFlavorReference(key.Name)) {
				users = append(users, q.Name)
			}
		}
		if users == nil {
			return reconcile.RemoveFinalizer(ctx, env.Client, flavor, kueue.ResourceInUseFinalizerName)
		}
		env.Events.Record(flavor, events.Event{
			Warning: true, Source: "resourceflavor-controller", Reason: "InUse",
			Message: "Deletion waits until no ClusterQueue lists this flavor; " + slices.Min(users) + " does",
		})
		return nil
	}
}
