package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"
)

// workloadWithSpec asks for 1 CPU, and has more fields in its spec.
func workloadWithSpec(name, fields string) string {
	return strings.Replace(workload(name, "1"), "spec: {", "spec: {"+fields+", ", 1)
}

func priorityClassOf(value int) string {
	return fmt.Sprintf("apiVersion: kueue.x-k8s.io/v1beta2\nkind: WorkloadPriorityClass\nmetadata: {name: class}\nvalue: %d\n", value)
}

const ofPriorityClass = "priority: 0, priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: class}"

func TestDeactivationFreesQuotaOnlyOnRelease(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "1"), workload("next", "1"), workload("idle", "1"))
	w, next := jobOwner{s, "w"}, jobOwner{s, "next"}
	jobOwner{s, "idle"}.await("QuotaReserved", "False Pending")
	s.Kubectl("patch", "workload/w", "workload/idle", "--type=merge", "-p", "spec: {active: false}")
	s.Await("workload/idle", waitMessage, "The workload is deactivated")
	w.await("Evicted", "True Deactivated")
	w.awaitEvent("EvictedDueToDeactivated")
	s.Await("cq/q", counts, "1 1 1 1")
	require.Nil(t, next.get().Status.Admission)

	w.release()
	next.await("Admitted", "True Admitted")
	s.Kubectl("patch", "workload/w", "--type=merge", "-p", "spec: {active: true}")
	w.await("Requeued", "True Reactivated")
	s.finish("next")
	w.await("Admitted", "True Admitted")
}

func TestQueuesDrainAndRestart(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "1"))
	w := jobOwner{s, "w"}
	for _, kind := range []string{"ClusterQueue", "LocalQueue"} {
		w.await("Admitted", "True Admitted")
		s.Kubectl("patch", kind, "q", "--type=merge", "-p", "spec: {stopPolicy: HoldAndDrain}")
		w.await("Evicted", "True "+kind+"Stopped")
		w.release()
		s.Await("cq/q", "{.status.reservingWorkloads}", "0")
		s.Kubectl("patch", kind, "q", "--type=merge", "-p", "spec: {stopPolicy: None}")
		w.await("Requeued", "True "+kind+"Restarted")
	}
	w.await("Admitted", "True Admitted")
}

func TestEachRunIsCountedOnce(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "1"))
	w := jobOwner{s, "w"}
	byCondition := func() *kueue.Workload {
		s.Kubectl("patch", "workload/w", "--subresource=status", "-p", `{"status":{"conditions":[`+condition("QuotaReserved", "False", "Pending")+`]}}`)
		return nil
	}
	// Each run is made to have begun 1000 seconds ago.
	backdate := func() {
		w.await("Admitted", "True Admitted")
		s.Kubectl("patch", "workload/w", "--subresource=status", "-p",
			fmt.Sprintf(`{"status":{"conditions":[{"type":"Admitted","lastTransitionTime":%q}]}}`, time.Now().Add(-1000*time.Second).UTC().Format(time.RFC3339)))
	}
	for i, release := range []func() *kueue.Workload{w.release, w.releaseTersely, byCondition} {
		s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: None}")
		backdate()
		s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: HoldAndDrain}")
		w.await("Evicted", "True ClusterQueueStopped")
		release()
		released, _ := w.await("Admitted", "False NoReservation")
		require.InDelta(t, 1000*(i+1), *released.Status.AccumulatedPastExecutionTimeSeconds, 200)
	}
	s.Kubectl("patch", "workload/w", "--type=merge", "-p", "spec: {maximumExecutionTimeSeconds: 3002}")
	s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: None}")
	w.await("Evicted", "True DeactivatedDueToMaximumExecutionTimeExceeded")
	w.awaitEvent("MaximumExecutionTimeExceeded")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	s := &server{t: t, dir: t.TempDir()}
	s.start(s.settingsFlag("objectRetentionPolicies: {workloads: {afterFinished: 1s, afterDeactivatedByKueue: 0s}}"))
	s.Apply(flavor("f"), queues(cpuQuota("2")), workloadWithSpec("overdue", "maximumExecutionTimeSeconds: 2"), workloadWithSpec("paused", "active: false"),
		strings.Replace(workload("done", "1"), "name: done", "name: done, finalizers: [kueue.x-k8s.io/resource-in-use]", 1))
	overdue := jobOwner{s, "overdue"}
	overdue.await("Evicted", "True DeactivatedDueToMaximumExecutionTimeExceeded")
	s.finish("done")
	s.Await("workloads", "{.items[*].metadata.name}", "overdue paused")
	jobOwner{s, "done"}.awaitEvent("Deleted")
	overdue.release()
	s.Await("workloads", "{.items[*].metadata.name}", "paused")
}

func TestAClassValueReachesItsWorkloads(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(priorityClassOf(0), flavor("f"), queues(cpuQuota("1")),
		workloadWithSpec("a-running", ofPriorityClass), workloadWithSpec("b-plain", "priority: 0"), workloadWithSpec("c-waiting", ofPriorityClass))
	s.awaitAdmitted("a-running")
	s.Apply(priorityClassOf(7))
	s.Await("workloads", "{.items[*].spec.priority}", "7 0 7")
	s.finish("a-running")
	s.awaitAdmitted("c-waiting")
}

func TestFinishedAndDeactivatedWorkloadsAreLeftAlone(t *testing.T) {
	t.Parallel()
	const finished, deactivated = 1000, 100
	s := serve(t)
	s.Apply(priorityClassOf(0), flavor("f"), queues(cpuQuota("10k")))
	var template kueue.Workload
	require.NoError(t, yaml.Unmarshal([]byte(workloadWithSpec("w", ofPriorityClass)), &template))

	// Each is ended right after its creation, in a race with its admission.
	ended := make([]*kueue.Workload, finished+deactivated)
	var writers errgroup.Group
	writers.SetLimit(16)
	workloads := s.workloadClient()
	for i := range ended {
		writers.Go(func() (err error) {
			w := template.DeepCopy()
			w.Name = fmt.Sprintf("w%04d", i)
			if _, err := workloads.Create(t.Context(), w, metav1.CreateOptions{}); err != nil {
				return err
			}
			patch, subresource := `{"status":{"conditions":[`+condition("Finished", "True", "Succeeded")+`]}}`, []string{"status"}
			if i >= finished {
				patch, subresource = `{"spec":{"active":false}}`, nil
			}
			ended[i], err = workloads.Patch(t.Context(), w.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
			return err
		})
	}
	require.NoError(t, writers.Wait())

	// The witness goes through all that could stir the others.
	s.crash(s.settingsFlag("waitForPodsReady: {timeout: 1h}"))
	s.Apply(workloadWithSpec("witness", ofPriorityClass))
	witness := jobOwner{s, "witness"}
	witness.await("Admitted", "True Admitted")
	s.Apply(priorityClassOf(1))
	s.Await("workload/witness", "{.spec.priority}", "1")
	s.Kubectl("patch", "cq/q", "--type=merge", "-p", "spec: {stopPolicy: HoldAndDrain}")
	witness.await("Evicted", "True ClusterQueueStopped")

	list, err := s.workloadClient().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for i, before := range ended {
		w := list.Items[i]
		if i < finished {
			require.Equal(t, before.ResourceVersion, w.ResourceVersion, w.Name)
			continue
		}
		require.Equal(t, before.Status.Admission, w.Status.Admission, w.Name)
		require.Nil(t, meta.FindStatusCondition(w.Status.Conditions, "Requeued"), w.Name)
	}
}
