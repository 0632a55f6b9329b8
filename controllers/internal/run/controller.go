// Package run frees the quota of commands that died on this machine together with their `sluice run`.
package run

import (
	"context"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/machine"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

// lookInterval is the time between two looks at a runner, whose death sends no word.
const lookInterval = 2 * time.Second

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	self := machine.Self()
	reconcile.OnChange(env.Cache, func(key client.Key, _, w *kueue.Workload) {
		if w != nil && runs.IsHeld(w) {
			queue.Add(key)
		}
	})
	return func(ctx context.Context, key client.Key) error {
		w := client.Get[*kueue.Workload](env.Cache, key.Namespace, key.Name)
		if w == nil || !runs.IsHeld(w) {
			return nil
		}
		if workload.Is(w, kueue.WorkloadFinished) {
			return env.Client.Update(ctx, runs.LetGo(w))
		}
		run, isRun := runs.Of(w)
		if !isRun {
			return nil
		}
		if loss := run.Loss(self, w.CreationTimestamp.Time); loss != "" {
			return env.Client.UpdateStatus(ctx, runs.Finish(w, time.Now(), runs.ReasonLost, loss))
		}
		if self.Sees(run.Process) {
			queue.AddAfter(key, lookInterval)
		}
		return nil
	}
}
