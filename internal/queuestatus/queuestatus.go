// Package queuestatus is how the queue controllers ask the scheduler what it knows, so that usage is
// counted in one place.
package queuestatus

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
)

// Source answers from a state that has every change whose listeners have been called.
type Source interface {
	ClusterQueue(ctx context.Context, name string) (Report[kueue.ClusterQueueStatus], error)
	LocalQueue(ctx context.Context, namespace, name string) (Report[kueue.LocalQueueStatus], error)
	Cohort(ctx context.Context, name string) (Report[kueue.CohortStatus], error)
	// Listen calls listener with the key of each queue whose report may have changed. It must not block.
	Listen(listener func(client.Key))
}

// Report is a queue's status. Its counts include admissions that are still being written.
type Report[Status any] struct {
	// UID tells which object of that name the report is about. It is empty if there is none.
	UID    types.UID
	Active metav1.Condition
	// Status has no conditions.
	Status Status
}
