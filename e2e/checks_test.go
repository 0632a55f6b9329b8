package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const checkStates = `{range .status.admissionChecks[*]}{.name}={.state}{.retryCount}{.podSetUpdates[*].labels.zone} {end}`

// serveWithChecks has a queue with the active checks a and b, and a Workload that has reserved its quota.
func serveWithChecks(t *testing.T) (*server, jobOwner) {
	s := serve(t)
	s.Apply(flavor("f"), manifest("AdmissionCheck", "name: a", "controllerName: test"), manifest("AdmissionCheck", "name: b", "controllerName: test"),
		queues("admissionChecksStrategy: {admissionChecks: [{name: a}, {name: b, onFlavors: [f]}]}, "+cpuQuota("1")), workload("w", "1"))
	s.Await("workload/w", checkStates, "a=Pending b=Pending ")
	s.Kubectl("patch", "admissioncheck/a", "admissioncheck/b", "--subresource=status", "-p", `{"status":{"conditions":[`+condition("Active", "True", "Active")+`]}}`)
	w := jobOwner{s, "w"}
	w.await("QuotaReserved", "True QuotaReserved")
	return s, w
}

// answer applies one check's state as that check's controller.
func (o jobOwner) answer(state kueue.AdmissionCheckState) {
	o.s.t.Helper()
	state.LastTransitionTime = metav1.Now()
	o.applyStatus("controller-"+string(state.Name), func(kueue.WorkloadStatus) kueue.WorkloadStatus {
		return kueue.WorkloadStatus{AdmissionChecks: []kueue.AdmissionCheckState{state}}
	})
}

func TestChecksAdmitRetryAndReject(t *testing.T) {
	t.Parallel()
	s, w := serveWithChecks(t)
	inZone := []kueue.PodSetUpdate{{Name: "main", Labels: map[string]string{"zone": "East"}}}
	w.answer(kueue.AdmissionCheckState{Name: "a", State: "Ready", PodSetUpdates: inZone})
	s.Await("cq/q", counts, "0 1 0 0")
	w.answer(kueue.AdmissionCheckState{Name: "b", State: "Ready"})
	w.await("Admitted", "True Admitted")
	w.awaitEvent("Admitted")
	s.Await("workload/w", checkStates, "a=ReadyEast b=Ready ")

	// Neither way of releasing loses the delay, the checks or the counts, even after the other.
	for i, release := range []func() *kueue.Workload{w.release, w.releaseTersely} {
		retries := int32(i + 1)
		w.answer(kueue.AdmissionCheckState{Name: "b", State: "Retry", RequeueAfterSeconds: new(int32(3))})
		evicted, _ := w.await("Evicted", "True AdmissionCheck")
		released := release().Status
		require.Nil(t, released.Admission)
		require.Equal(t, evicted.Status.RequeueState, released.RequeueState)
		require.Equal(t, evicted.Status.AdmissionChecks, released.AdmissionChecks)
		require.Equal(t, retries, *released.AdmissionChecks[1].RetryCount)
		require.Equal(t, retries, released.SchedulingStats.Evictions[0].Count)
		again, reserved := w.await("QuotaReserved", "True QuotaReserved")
		require.Nil(t, again.Status.RequeueState)
		require.GreaterOrEqual(t, reserved.Sub(evicted.Status.AdmissionChecks[1].LastTransitionTime.Time), 2*time.Second)
	}
	s.Await("workload/w", checkStates, "a=Pending b=Pending2 ")

	// Kueue's provisioning controller applies all states, with its own changed.
	w.applyStatus("controller-b", func(stored kueue.WorkloadStatus) kueue.WorkloadStatus {
		stored.AdmissionChecks[1].State = "Ready"
		return kueue.WorkloadStatus{AdmissionChecks: stored.AdmissionChecks}
	})
	w.answer(kueue.AdmissionCheckState{Name: "b", State: "Ready"})
	s.Await("workload/w", checkStates, "a=Pending b=Ready2 ")

	w.answer(kueue.AdmissionCheckState{Name: "a", State: "Rejected", Message: "over budget"})
	w.await("Evicted", "True DeactivatedDueToAdmissionCheck")
	w.awaitEvent("AdmissionCheckRejected")
	w.release()
	s.Await("cq/q", counts, "0 0 0 0")
	s.Kubectl("patch", "workload/w", "--type=merge", "-p", "spec: {active: true}")
	w.await("Requeued", "True Reactivated")
	w.await("QuotaReserved", "True QuotaReserved")
}

func TestChecksFollowTheirQueue(t *testing.T) {
	t.Parallel()
	s, w := serveWithChecks(t)
	s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: Hold}")
	w.await("QuotaReserved", "False Inadmissible")
	s.Await("cq/q", "{.status.reservingWorkloads}", "0")
	s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: None}")
	w.await("QuotaReserved", "True QuotaReserved")

	w.answer(kueue.AdmissionCheckState{Name: "a", State: "Ready"})
	s.Kubectl("delete", "--wait=false", "admissioncheck/b")
	s.Await("events", `{.items[?(@.involvedObject.kind=="AdmissionCheck")].reason}`, "InUse")
	s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {admissionChecksStrategy: {admissionChecks: [{name: a}]}}")
	s.AwaitGone("admissioncheck/b")
	w.await("Admitted", "True Admitted")
	s.Await("workload/w", checkStates, "a=Ready ")
}
