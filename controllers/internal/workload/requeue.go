package workload

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// requeue lets a Workload that has released its quota back into line, once the cause of its eviction is past.
// The scheduler keeps it out for as long as requeueAt is set or Requeued is false.
func requeue(f facts) plan {
	if f.w.Status.Admission != nil || !workload.IsActive(f.w) {
		return plan{}
	}
	at := requeueAt(f.w)
	if at.After(f.now) {
		return plan{recheck: at}
	}
	reason, message := f.comeback()
	if at.IsZero() && reason == "" {
		return plan{}
	}
	w := workload.Edit(f.w)
	setRequeueState(w, requeueCount(w), time.Time{})
	if reason != "" {
		f.set(w, kueue.WorkloadRequeued, metav1.ConditionTrue, reason, message)
		// With its time still used up, it would only be deactivated again.
		if workload.EvictedBy(w, workload.DeactivatedDueTo+kueue.WorkloadMaximumExecutionTimeExceeded) != nil {
			w.Status.AccumulatedPastExecutionTimeSeconds = nil
		}
	}
	return newStatus(w)
}

// comeback says why a false Requeued condition no longer holds. The reason is empty if there is none, or it does.
func (f facts) comeback() (reason, message string) {
	switch c := workload.ConditionIf(f.w, kueue.WorkloadRequeued, metav1.ConditionFalse); {
	case c == nil:
	case strings.HasPrefix(c.Reason, kueue.WorkloadDeactivated):
		return kueue.WorkloadReactivated, "The workload was reactivated"
	case c.Reason == kueue.WorkloadEvictedByPodsReadyTimeout, c.Reason == kueue.WorkloadEvictedByAdmissionCheck:
		return kueue.WorkloadBackoffFinished, "The workload backoff was finished"
	case c.Reason == kueue.WorkloadEvictedByLocalQueueStopped && localState(f.local).isOpen():
		return kueue.WorkloadLocalQueueRestarted, "The LocalQueue was restarted after being stopped"
	case c.Reason == kueue.WorkloadEvictedByClusterQueueStopped && clusterState(f.cluster).isOpen():
		return kueue.WorkloadClusterQueueRestarted, "The ClusterQueue was restarted after being stopped"
	}
	return "", ""
}

// requeueAt is zero if it is not set.
func requeueAt(w *kueue.Workload) time.Time {
	return ptr.Deref(ptr.Deref(w.Status.RequeueState, kueue.RequeueState{}).RequeueAt, metav1.Time{}).Time
}

func requeueCount(w *kueue.Workload) int32 {
	return ptr.Deref(ptr.Deref(w.Status.RequeueState, kueue.RequeueState{}).Count, 0)
}

// setRequeueState leaves out what is zero.
func setRequeueState(w *kueue.Workload, count int32, at time.Time) {
	var state kueue.RequeueState
	if count > 0 {
		state.Count = &count
	}
	if !at.IsZero() {
		state.RequeueAt = &metav1.Time{Time: at}
	}
	if w.Status.RequeueState = nil; state != (kueue.RequeueState{}) {
		w.Status.RequeueState = &state
	}
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
