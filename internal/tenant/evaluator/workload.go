package evaluator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// What only Sluice can count. With "requests." in front, the host would take them for a Pod's, and write 0.
const (
	// PendingWorkloads are active, have not finished, and hold no quota.
	PendingWorkloads corev1.ResourceName = "sluice.dev/pending-workloads"
	// AdmittedWorkloads hold quota in a ClusterQueue, whatever their admission checks say.
	AdmittedWorkloads corev1.ResourceName = "sluice.dev/admitted-workloads"
)

// Workloads is the resource that PendingWorkloads and AdmittedWorkloads count.
func Workloads() schema.GroupResource {
	return kueue.GroupVersion.WithResource("workloads").GroupResource()
}

func isWorkloadName(name corev1.ResourceName) bool {
	return name == PendingWorkloads || name == AdmittedWorkloads
}

// workloadCost leaves AdmittedWorkloads to the Workload's Demand, which is charged from the scheduler's decision on.
func workloadCost(w *kueue.Workload) Cost {
	usage := corev1.ResourceList{}
	if IsPending(w) {
		usage[PendingWorkloads] = number(1)
	}
	return Cost{Usage: usage}
}

// IsPending reports whether a Workload is one of the PendingWorkloads.
func IsPending(w *kueue.Workload) bool {
	return w.Status.Admission == nil && workload.IsActive(w) && !workload.Is(w, kueue.WorkloadFinished)
}
