package queuestatus

import (
	"context"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
)

// Adviser answers from a copy of the scheduler's state, and with 429 while too many others ask.
type Adviser interface {
	Explain(ctx context.Context, w *kueue.Workload, mayList MayList) (v1alpha1.Outlook, error)
	// Try takes objects as they would be stored. The answer's submissions have only their outlooks.
	Try(ctx context.Context, objects []client.Object, mayList MayList) (v1alpha1.TrialStatus, error)
}

// MayList reports whether the asker may list the Workloads of a namespace, or with "" of all.
type MayList func(namespace string) bool
