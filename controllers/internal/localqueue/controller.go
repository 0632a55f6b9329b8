// Package localqueue keeps a LocalQueue's status true.
package localqueue

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.FollowReports[*kueue.LocalQueue](env, queue)
	return func(ctx context.Context, key client.Key) error {
		report, err := env.Queues.LocalQueue(ctx, key.Namespace, key.Name)
		local := client.Get[*kueue.LocalQueue](env.Cache, key.Namespace, key.Name)
		if err != nil || local == nil || local.UID != report.UID {
			return err
		}
		updated := client.ShallowCopy(local)
		updated.Status = report.Status
		updated.Status.Conditions = reconcile.WithCondition(local.Status.Conditions, report.Active)
		if equality.Semantic.DeepEqual(updated.Status, local.Status) {
			return nil
		}
		return env.Client.UpdateStatus(ctx, updated)
	}
}
