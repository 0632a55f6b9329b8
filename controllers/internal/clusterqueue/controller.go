// Package clusterqueue keeps a ClusterQueue's status true, and lets it go once it holds no quota.
package clusterqueue

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

type controller struct{ reconcile.Env }

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.FollowReports[*kueue.ClusterQueue](env, queue)
	return controller{env}.reconcile
}

func (c controller) reconcile(ctx context.Context, key client.Key) error {
	report, err := c.Queues.ClusterQueue(ctx, key.Name)
	queue := client.Get[*kueue.ClusterQueue](c.Cache, "", key.Name)
	if err != nil || queue == nil || queue.UID != report.UID {
		return err
	}
	// The scheduler calls a queue terminating only once it has stopped admitting to it.
	if report.Active.Reason == kueue.ClusterQueueActiveReasonTerminating && report.Status.ReservingWorkloads == 0 &&
		slices.Contains(queue.Finalizers, kueue.ResourceInUseFinalizerName) {
		return reconcile.RemoveFinalizer(ctx, c.Client, queue, kueue.ResourceInUseFinalizerName)
	}
	updated := client.ShallowCopy(queue)
	updated.Status = report.Status
	updated.Status.Conditions = reconcile.WithCondition(queue.Status.Conditions, report.Active)
	if equality.Semantic.DeepEqual(updated.Status, queue.Status) {
		return nil
	}
	if err := c.Client.UpdateStatus(ctx, updated); err != nil {
		return err
	}
	c.announce(queue, report.Active)
	return nil
}

// announce records that a queue became inactive, or recovered.
func (c controller) announce(queue *kueue.ClusterQueue, active metav1.Condition) {
	before, inactive := meta.FindStatusCondition(queue.Status.Conditions, active.Type), active.Status != metav1.ConditionTrue
	if before == nil && inactive || before != nil && before.Reason != active.Reason {
		c.Events.Record(queue, events.Event{Warning: inactive, Source: "clusterqueue-controller", Reason: active.Reason, Message: active.Message})
	}
}
