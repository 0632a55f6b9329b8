// Package admissioncheck lets a deleted AdmissionCheck go once no ClusterQueue lists it.
package admissioncheck

import (
	"context"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	holdDeletion := reconcile.Listed[*kueue.AdmissionCheck, *kueue.ClusterQueue, kueue.AdmissionCheckReference]{
		Until: "no ClusterQueue lists this check", Source: "admissioncheck-controller", NamesIn: namesIn,
	}.HoldDeletion(env, queue)
	return func(ctx context.Context, key client.Key) error {
		// A check may have been stored without the finalizer. The API server adds it with any write.
		check := client.Get[*kueue.AdmissionCheck](env.Cache, "", key.Name)
		if check != nil && check.DeletionTimestamp == nil && !slices.Contains(check.Finalizers, kueue.ResourceInUseFinalizerName) {
			return env.Client.Update(ctx, check)
		}
		return holdDeletion(ctx, key)
	}
}

func namesIn(queue *kueue.ClusterQueue) (names []kueue.AdmissionCheckReference) {
	for _, rule := range workload.ChecksOf(queue) {
		names = append(names, rule.Name)
	}
	return names
}
