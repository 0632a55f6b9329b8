package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// member is a ClusterQueue in the cohort c, and a LocalQueue of the same name.
func member(name, cpu, spec string) string {
	return manifest("ClusterQueue", "name: "+name, "namespaceSelector: {}, cohortName: c, "+cpuQuota(cpu)+", "+spec) + "---\n" +
		manifest("LocalQueue", "name: "+name, "clusterQueue: "+name)
}

func workloadIn(queue, name string, priority int, cpu string) string {
	return manifest("Workload", "name: "+name, fmt.Sprintf("queueName: %s, priority: %d, podSets: [%s]", queue, priority, podSet("name: main, ", cpu)))
}

// The blocker keeps the preemptor from its turn, so nothing but the stored claim holds the victim back.
func TestAClaimSurvivesACrash(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), member("home", "4", "queueingStrategy: StrictFIFO, preemption: {reclaimWithinCohort: Any}"), member("guests", "0", ""),
		workloadIn("guests", "victim", 9, "3"))
	s.awaitAdmitted("victim")
	s.Apply(workloadIn("home", "owner", 0, "3"))

	victim, owner := jobOwner{s, "victim"}, jobOwner{s, "owner"}
	w, _ := victim.await(kueue.WorkloadPreempted, "True InCohortReclamation")
	uid := string(owner.get().UID)
	evicted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted)
	require.Equal(t, "Preempted", evicted.Reason)
	require.Equal(t, "Preempted to accommodate a workload (UID: "+uid+", JobUID: UNKNOWN) due to reclamation within the cohort; "+
		"preemptor path: /c/home; preemptee path: /c/guests", evicted.Message)
	victim.awaitEvent("Preempted")
	victim.awaitEvent("EvictedDueToPreempted")
	owner.awaitEvent("PreemptedWorkload")
	require.Nil(t, owner.get().Status.Admission, "the victim has not stopped yet")

	s.Apply(workloadIn("home", "blocker", 1, "99"))
	s.crash()
	victim.release()
	s.Await("workload/victim", waitMessage, "The unused quota that it needs is held for the workload that preempted it (UID: "+uid+")")
	s.Kubectl("delete", "workload", "blocker")
	s.awaitAdmitted("owner")

	s.finish("owner")
	w, _ = victim.await(kueue.WorkloadPreempted, "False QuotaReserved")
	require.Equal(t, []kueue.WorkloadSchedulingStatsEviction{{Reason: "Preempted", Count: 1}}, w.Status.SchedulingStats.Evictions)
}

func TestSharesShowInStatus(t *testing.T) {
	t.Parallel()
	s := serve(t, "--config=testdata/fair.yaml")
	s.Apply(flavor("f"), manifest("Cohort", "name: root", cpuQuota("8")), manifest("Cohort", "name: c", "parentName: root, fairSharing: {weight: 500m}"),
		member("a", "0", "fairSharing: {weight: 2}"), workloadIn("a", "w", 0, "2"))
	const share = "{.status.fairSharing.weightedShare}"
	s.Await("clusterqueue/a", share, "125")
	s.Await("cohort/c", share, "500")
	s.Await("cohort/root", share, "0")
	s.Apply(manifest("Cohort", "name: root", cpuQuota("4")))
	s.Await("clusterqueue/a", share, "250")
	s.finish("w")
	s.Await("cohort/c", share, "0")
}

func TestConsumptionSurvivesACrash(t *testing.T) {
	t.Parallel()
	settings := flagForConfig(t, "apiVersion: sluice.dev/v1alpha1\nkind: Configuration\nadmissionFairSharing: {usageHalfLifeTime: 168h, usageSamplingInterval: 5m}\n")
	s := serve(t, settings)
	s.Apply(flavor("f"), queues(cpuQuota("1")+", admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}"),
		manifest("LocalQueue", "name: modest", "clusterQueue: q"), workloadIn("q", "first", 9, "1"))
	s.awaitAdmitted("first")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		consumed, _, _ := s.Try("", "get", "localqueue/q", "-o", "jsonpath={.status.fairSharing.admissionFairSharingStatus.consumedResources.cpu}")
		assert.Regexp(c, `^34\d{4}n$|^34\du$`, consumed, "five minutes' part of a week's half-life")
	}, patience, poll)

	s.finish("first")
	s.Kubectl("patch", "clusterqueue", "q", "--type=merge", "-p", `{"spec":{"stopPolicy":"Hold"}}`)
	s.Apply(workloadIn("q", "second", 9, "1"), workloadIn("modest", "third", 0, "1"))
	s.crash(settings)
	s.Kubectl("patch", "clusterqueue", "q", "--type=merge", "-p", `{"spec":{"stopPolicy":"None"}}`)
	s.awaitAdmitted("third")
}

func TestPartialAdmissionGate(t *testing.T) {
	t.Parallel()
	s := serve(t, "--feature-gates=PartialAdmission=false")
	s.Apply(flavor("f"), queues(cpuQuota("2")))
	s.Warned(manifest("Workload", "name: w", "queueName: q, podSets: ["+podSet("name: main, count: 3, minCount: 1, ", "1")+"]"), "apply", "-f", "-")
	jobOwner{s, "w"}.await(kueue.WorkloadQuotaReserved, "False Pending")
	s.crash()
	s.Await("workload/w", "{.status.admission.podSetAssignments[0].count}", "2")
}
