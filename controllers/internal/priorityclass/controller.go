// Package priorityclass carries the value of a WorkloadPriorityClass to the Workloads that refer to it.
package priorityclass

import (
	"context"
	"reflect"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up. A class's key fans out into those of its Workloads, so that their writes share commits.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.OnChange(env.Cache, func(key client.Key, old, now *kueue.WorkloadPriorityClass) {
		if now != nil && (old == nil || old.Value != now.Value) {
			queue.Add(key)
		}
	})
	return func(ctx context.Context, key client.Key) error {
		if key.Type == reflect.TypeFor[*kueue.Workload]() {
			return update(ctx, env, client.Get[*kueue.Workload](env.Cache, key.Namespace, key.Name))
		}
		for _, w := range client.ListAll[*kueue.Workload](env.Cache) {
			if classOf(w) == key.Name {
				queue.Add(client.KeyOf(w))
			}
		}
		return nil
	}
}

// classOf is empty for a Workload that follows no class. A finished one is never rewritten.
func classOf(w *kueue.Workload) string {
	if w == nil || w.Spec.PriorityClassRef == nil || w.Spec.PriorityClassRef.Kind != kueue.WorkloadPriorityClassKind || workload.Is(w, kueue.WorkloadFinished) {
		return ""
	}
	return w.Spec.PriorityClassRef.Name
}

func update(ctx context.Context, env reconcile.Env, w *kueue.Workload) error {
	class := client.Get[*kueue.WorkloadPriorityClass](env.Cache, "", classOf(w))
	if class == nil || ptr.Equal(w.Spec.Priority, &class.Value) {
		return nil
	}
	edited := client.ShallowCopy(w)
	edited.Spec.Priority = new(class.Value)
	return env.Client.Update(ctx, edited)
}
