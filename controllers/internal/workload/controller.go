// Package workload tidies up after others' writes to Workloads. The scheduler's own need nothing.
package workload

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.OnChange(env.Cache, func(key client.Key, _, w *kueue.Workload) {
		if w != nil && (isAbandoned(w) || isHalfWritten(w)) {
			queue.Add(key)
		}
	})
	return func(ctx context.Context, key client.Key) error {
		switch w := client.Get[*kueue.Workload](env.Cache, key.Namespace, key.Name); {
		case w == nil:
		case isAbandoned(w):
			return reconcile.RemoveFinalizer(ctx, env.Client, w, kueue.ResourceInUseFinalizerName)
		case isHalfWritten(w):
			edited := workload.Edit(w)
			if isReleased(w) {
				edited.Status.Admission = nil
			} else if lacksCondition(w) {
				workload.SetReserved(edited, time.Now())
			}
			workload.SyncAdmitted(edited, time.Now())
			return env.Client.UpdateStatus(ctx, edited)
		}
		return nil
	}
}

// isAbandoned reports whether a deleted Workload has no owner left to remove its finalizer.
func isAbandoned(w *kueue.Workload) bool {
	return w.DeletionTimestamp != nil && len(w.OwnerReferences) == 0 && slices.Contains(w.Finalizers, kueue.ResourceInUseFinalizerName)
}

// isHalfWritten reports whether the admission and the conditions disagree. A finished Workload is never rewritten.
func isHalfWritten(w *kueue.Workload) bool {
	return !workload.Is(w, kueue.WorkloadFinished) && (isReleased(w) || lacksCondition(w) || !workload.AdmittedIsCurrent(w))
}

// lacksCondition reports whether an admission has lost its condition, as to a merge patch of the list.
// The work may well be running, so the admission counts.
func lacksCondition(w *kueue.Workload) bool {
	return w.Status.Admission != nil && !workload.Is(w, kueue.WorkloadQuotaReserved)
}

// isReleased reports whether the owner gave up the reservation by its condition alone, as Kueue allows.
func isReleased(w *kueue.Workload) bool {
	return w.Status.Admission != nil && meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved)
}
