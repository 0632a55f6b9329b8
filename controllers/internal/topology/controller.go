// Package topology lets a deleted Topology go once no ResourceFlavor names it.
package topology

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	return reconcile.Listed[*kueue.Topology, *kueue.ResourceFlavor, kueue.TopologyReference]{
		Until: "no ResourceFlavor names this Topology", Source: "topology-controller", NamesIn: namesIn,
	}.HoldDeletion(env, queue)
}

func namesIn(flavor *kueue.ResourceFlavor) []kueue.TopologyReference {
	if flavor.Spec.TopologyName == nil {
		return nil
	}
	return []kueue.TopologyReference{*flavor.Spec.TopologyName}
}
