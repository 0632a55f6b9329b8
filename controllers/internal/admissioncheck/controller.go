// Package admissioncheck lets a deleted AdmissionCheck go once no ClusterQueue lists it.
package admissioncheck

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
	reconcile.OnChange(env.Cache, func(key client.Key, _, _ *kueue.AdmissionCheck) { queue.Add(key) })
	reconcile.OnChange(env.Cache, func(_ client.Key, old, now *kueue.ClusterQueue) {
		if old != nil && (now == nil || now.Generation != old.Generation) {
			for _, rule := range workload.ChecksOf(old) {
				queue.Add(client.KeyFor[*kueue.AdmissionCheck]("", string(rule.Name)))
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		check := client.Get[*kueue.AdmissionCheck](env.Cache, "", key.Name)
		if check == nil {
			return nil
		}
		if check.DeletionTimestamp == nil {
			return protect(ctx, env.Client, check)
		}
		users := usersOf(env.Cache, check)
		if users == nil {
			return reconcile.RemoveFinalizer(ctx, env.Client, check, kueue.ResourceInUseFinalizerName)
		}
		env.Events.Record(check, events.Event{
			Warning: true, Source: "admissioncheck-controller", Reason: "InUse",
			Message: "Deletion waits until no ClusterQueue lists this check; " + slices.Min(users) + " does",
		})
		return nil
	}
}

// protect is for a check stored without the finalizer. The API server adds it with any write.
func protect(ctx context.Context, c client.Client, check *kueue.AdmissionCheck) error {
	if slices.Contains(check.Finalizers, kueue.ResourceInUseFinalizerName) {
		return nil
	}
	return c.Update(ctx, check)
}

func usersOf(cache *client.Cache, check *kueue.AdmissionCheck) (queues []string) {
	for _, queue := range client.List[*kueue.ClusterQueue](cache, "") {
		if slices.ContainsFunc(workload.ChecksOf(queue), func(rule kueue.AdmissionCheckStrategyRule) bool { return string(rule.Name) == check.Name }) {
			queues = append(queues, queue.Name)
		}
	}
	return queues
}
