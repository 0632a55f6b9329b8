package workload

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// queueState is what a queue of either kind means for its Workloads.
type queueState struct {
	// gone is true once its deletion has begun.
	gone   bool
	policy kueue.StopPolicy
}

func (s queueState) isOpen() bool { return s == queueState{policy: kueue.None} }

func localState(queue *kueue.LocalQueue) queueState {
	if queue == nil {
		return queueState{gone: true}
	}
	return queueState{gone: queue.DeletionTimestamp != nil, policy: ptr.Deref(queue.Spec.StopPolicy, kueue.None)}
}

func clusterState(queue *kueue.ClusterQueue) queueState {
	if queue == nil {
		return queueState{gone: true}
	}
	return queueState{gone: queue.DeletionTimestamp != nil, policy: ptr.Deref(queue.Spec.StopPolicy, kueue.None)}
}

// obeyQueues evicts admitted work from a queue that drains. A reservation that still waits for its checks
// has started nothing, so any stop takes it back at once.
func obeyQueues(f facts) plan {
	if f.w.Status.Admission == nil || workload.Is(f.w, kueue.WorkloadEvicted) {
		return plan{}
	}
	for _, queue := range [...]struct {
		queueState
		kind, name, evictionReason string
	}{
		{localState(f.local), "LocalQueue", string(f.w.Spec.QueueName), kueue.WorkloadEvictedByLocalQueueStopped},
		{clusterState(f.cluster), "ClusterQueue", string(f.w.Status.Admission.ClusterQueue), kueue.WorkloadEvictedByClusterQueueStopped},
	} {
		switch {
		case queue.isOpen():
		case workload.Is(f.w, kueue.WorkloadAdmitted):
			if queue.policy == kueue.HoldAndDrain {
				return f.evict(workload.Edit(f.w), workload.Eviction{Reason: queue.evictionReason, Message: "The " + queue.kind + " is stopped"})
			}
		case queue.gone:
			return f.unreserve(queue.kind + " " + queue.name + " is terminating or missing")
		default:
			return f.unreserve(queue.kind + " " + queue.name + " is stopped")
		}
	}
	return plan{}
}

func (f facts) unreserve(message string) plan {
	w := workload.Edit(f.w)
	w.Status.Admission = nil
	f.set(w, kueue.WorkloadQuotaReserved, metav1.ConditionFalse, kueue.WorkloadInadmissible, message)
	return newStatus(w)
}
