package overview

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// summarize leaves out what takes other objects to know: the position, and the ClusterQueue of one without quota.
func summarize(w *kueue.Workload) Workload {
	s := Workload{
		Namespace: w.Namespace, Name: w.Name, UID: w.UID, LocalQueue: string(w.Spec.QueueName),
		Priority: ptr.Deref(w.Spec.Priority, 0), QueuedAt: workload.QueuedAt(w), Requests: requestsOf(w),
	}
	// The Pods of a group all own its Workload, which has the group's name.
	if owners := workload.Owners(w); len(owners) == 1 {
		s.Owner = strings.ToLower(owners[0].Kind) + "/" + owners[0].Name
	}
	if admission := w.Status.Admission; admission != nil {
		s.ClusterQueue = string(admission.ClusterQueue)
		for _, set := range admission.PodSetAssignments {
			for _, flavor := range set.Flavors {
				s.Flavors = append(s.Flavors, string(flavor))
			}
		}
		slices.Sort(s.Flavors)
		s.Flavors = slices.Compact(s.Flavors)
	}
	if admitted := workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue); admitted != nil {
		s.AdmittedAt = admitted.LastTransitionTime.Time
	}
	s.setState(w)
	return s
}

func (s *Workload) setState(w *kueue.Workload) {
	finished := workload.ConditionIf(w, kueue.WorkloadFinished, metav1.ConditionTrue)
	evicted := workload.ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue)
	waiting := ptr.Deref(workload.ConditionIf(w, kueue.WorkloadQuotaReserved, metav1.ConditionFalse), metav1.Condition{})
	switch holds := workload.HoldsQuota(w); {
	case finished != nil:
		s.State, s.Reason, s.Message, s.FinishedAt = Finished, inWords(finished.Reason), finished.Message, finished.LastTransitionTime.Time
	case holds && evicted != nil:
		s.State, s.Reason, s.Message = Stopping, evictionReason(evicted), evicted.Message
	case holds && w.DeletionTimestamp != nil:
		s.State, s.Reason = Stopping, "deleted"
	case holds && workload.Is(w, kueue.WorkloadAdmitted):
		if s.State = Running; meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadPodsReady) {
			s.Reason = "pods are not ready"
		}
	case holds:
		s.State = Reserved
		s.Reason, s.Message = pendingChecks(w)
	case !workload.IsActive(w):
		if s.State, s.Reason = Inactive, "deactivated"; evicted != nil && strings.HasPrefix(evicted.Reason, workload.DeactivatedDueTo) {
			s.Reason, s.Message = evictionReason(evicted), evicted.Message
		}
	default:
		s.State, s.Reason, s.Message = Waiting, ShortReason(waiting.Message), waiting.Message
	}
}

func pendingChecks(w *kueue.Workload) (reason, message string) {
	var names, messages []string
	for _, check := range w.Status.AdmissionChecks {
		if check.State != kueue.CheckStateReady {
			names = append(names, string(check.Name))
			messages = append(messages, string(check.Name)+": "+cmp.Or(check.Message, string(check.State)))
			reason = cmp.Or(reason, nodesReason(check.Message))
		}
	}
	if len(names) == 0 {
		return "", ""
	}
	return cmp.Or(reason, "waits for check "+strings.Join(names, ", ")), strings.Join(messages, "; ")
}

// requestsOf is what the Workload is charged, or else what its pods ask for.
func requestsOf(w *kueue.Workload) corev1.ResourceList {
	total := corev1.ResourceList{}
	if admission := w.Status.Admission; admission != nil {
		for _, set := range admission.PodSetAssignments {
			for name, quantity := range set.ResourceUsage {
				total[name] = plus(total[name], quantity)
			}
		}
		return total
	}
	for i := range w.Spec.PodSets {
		set := &w.Spec.PodSets[i]
		cost, _ := workload.PodCost(&set.Template.Spec, nil, nil)
		for name, quantity := range cost {
			quantity = quantity.DeepCopy()
			quantity.Mul(int64(workload.RemainingPods(w, set)))
			total[name] = plus(total[name], quantity)
		}
	}
	return total
}

func (s State) rank() int {
	return slices.Index([]State{Running, Stopping, Reserved, Waiting, Inactive, Finished}, s)
}

// compareWorkloads falls back on the scheduler's usual order where the server has given no positions.
func compareWorkloads(a, b *Workload) int {
	switch {
	case a.ClusterQueue != b.ClusterQueue:
		return cmp.Compare(a.ClusterQueue, b.ClusterQueue)
	case a.State != b.State:
		return cmp.Compare(a.State.rank(), b.State.rank())
	case a.Position != b.Position:
		// No position comes last.
		return cmp.Compare(uint(a.Position-1), uint(b.Position-1))
	case a.State == Waiting && a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	}
	return cmp.Or(a.QueuedAt.Compare(b.QueuedAt), cmp.Compare(a.UID, b.UID))
}
