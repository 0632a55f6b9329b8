// Package resourceflavor lets a deleted ResourceFlavor go once no ClusterQueue lists it.
package resourceflavor

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	return reconcile.Listed[*kueue.ResourceFlavor, *kueue.ClusterQueue, kueue.ResourceFlavorReference]{
		Until: "no ClusterQueue lists this flavor", Source: "resourceflavor-controller", NamesIn: workload.FlavorsOf,
	}.HoldDeletion(env, queue)
}
