package master

import (
	"context"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/queuestatus"
)

func (l *leader) Explain(ctx context.Context, w *kueue.Workload, mayList queuestatus.MayList) (v1alpha1.Outlook, error) {
	return ask(ctx, l, func(ctx context.Context, o *office) (v1alpha1.Outlook, error) {
		return o.scheduler.Explain(ctx, w, mayList)
	})
}

func (l *leader) Try(ctx context.Context, objects []client.Object, mayList queuestatus.MayList) (v1alpha1.TrialStatus, error) {
	return ask(ctx, l, func(ctx context.Context, o *office) (v1alpha1.TrialStatus, error) {
		return o.scheduler.Try(ctx, objects, mayList)
	})
}
