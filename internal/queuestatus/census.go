package queuestatus

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Inspector is how the API and the metrics look into the scheduler.
type Inspector interface {
	// Line returns all Workloads that wait for a ClusterQueue, in the order of their turns.
	// They are shared, and must not be changed.
	Line(ctx context.Context, clusterQueue string) ([]*kueue.Workload, error)
	Census(ctx context.Context) (Census, error)
	Adviser
}

// Census is all queues and cohorts at one moment.
type Census struct {
	ClusterQueues map[string]ClusterQueueCount
	LocalQueues   map[types.NamespacedName]LocalQueueCount
	// Cohorts has those without an object too.
	Cohorts map[string]CohortCount
}

// ClusterQueueCount is a ClusterQueue in a Census.
type ClusterQueueCount struct {
	Object *kueue.ClusterQueue
	Report[kueue.ClusterQueueStatus]
	// Inadmissible is how many of the pending Workloads are not being tried.
	Inadmissible int32
	// Share is 0 without fair sharing, and infinite for one that borrows with a weight of 0.
	Share float64
	// SkippedPreemptions is how often another head was in the way of a preemption in the queue's last cycle.
	SkippedPreemptions int
}

// LocalQueueCount is a LocalQueue in a Census.
type LocalQueueCount struct {
	Object *kueue.LocalQueue
	Report[kueue.LocalQueueStatus]
	Inadmissible int32
}

// CohortCount is a cohort in a Census.
type CohortCount struct {
	// Parent is empty for a root.
	Parent string
	Share  float64
	// Quota is the cohort's own and what its children lend to it.
	Quota []Quota
}

// Quota is an amount of one resource in one flavor.
type Quota struct {
	Flavor   kueue.ResourceFlavorReference
	Resource corev1.ResourceName
	Quantity resource.Quantity
}
