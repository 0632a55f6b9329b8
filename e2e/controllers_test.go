package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInactiveQueueSaysWhyAndRecovers(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(queues("cohortName: a, "+cpuQuota("1")), workload("w", "1"))
	s.Await("cq/q", activeReason, "FlavorNotFound")
	s.Await("lq/q", activeReason, "ClusterQueueIsInactive")
	s.Await("workload/w", waitMessage, "ClusterQueue q is inactive")

	s.Apply(manifest("Cohort", "name: a", "parentName: b"), manifest("Cohort", "name: b", "parentName: a"), flavor("f"))
	s.Await("cq/q", activeReason, "CohortCycle")
	s.Await("events", `{.items[?(@.involvedObject.kind=="Cohort")].reason}`, "CohortCycle CohortCycle")

	s.Kubectl("delete", "cohort", "b")
	s.awaitAdmitted("w")
	s.Await("cq/q", activeReason, "Ready")
	s.Await("lq/q", activeReason, "Ready")
}

func TestFinalizersHoldWhatIsInUse(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("2")), workload("w", "1"))
	s.awaitAdmitted("w")
	s.Kubectl("delete", "--wait=false", "rf/f", "cq/q")
	s.Apply(workload("late", "1"))
	s.Await("workload/late", waitMessage, "ClusterQueue q is inactive")
	s.Await("cq/q", activeReason, "Terminating")
	s.Await("events", `{.items[?(@.involvedObject.kind=="ResourceFlavor")].reason}`, "InUse")

	s.finish("w")
	s.AwaitGone("cq/q")
	s.AwaitGone("rf/f")
	s.Await("lq/q", activeReason, "ClusterQueueDoesNotExist")

	s.Apply(manifest("Workload", "name: abandoned, finalizers: [kueue.x-k8s.io/resource-in-use]", ""))
	s.Kubectl("delete", "--timeout=1m", "workload", "abandoned")
}

func TestDeletingANamespaceRemovesItsContents(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Kubectl("create", "namespace", "team")
	s.Apply(flavor("f"), queues(cpuQuota("1")))
	s.Pipe(manifest("LocalQueue", "name: q, finalizers: [example.com/hold]", "clusterQueue: q")+"---\n"+workload("w", "1"), "-n", "team", "apply", "-f", "-")
	s.Kubectl("-n", "team", "wait", "--for=condition=Admitted", "--timeout=1m", "workload/w")
	s.Apply(workload("next", "1"))

	s.Kubectl("delete", "--wait=false", "namespace", "team")
	s.awaitAdmitted("next")
	s.Await("ns/team", "{.status.phase}", "Terminating")
	require.Contains(t, s.Refused(workload("late", "1"), "-n", "team", "create", "-f", "-"), "namespace team is being terminated")
	s.Kubectl("-n", "team", "patch", "lq", "q", "--type=merge", "-p", "metadata: {finalizers: null}")
	s.AwaitGone("ns/team")

	s.Kubectl("create", "namespace", "team")
	require.Empty(t, s.Kubectl("-n", "team", "get", "workloads,lq,events", "-o", "name"))
	require.Contains(t, s.Refused("", "delete", "namespace", "default"), "may not be deleted")
}

func TestCollectsObjectsWhoseOwnerIsGone(t *testing.T) {
	t.Parallel()
	s := serve(t)
	owner := func(name string) string {
		s.Apply(manifest("LocalQueue", "name: "+name, ""))
		return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, name: %s, uid: %s, blockOwnerDeletion: true}", name, s.Field("lq/"+name, "{.metadata.uid}"))
	}
	owned := func(name, owners, more string) string {
		return manifest("Workload", fmt.Sprintf("name: %s, ownerReferences: [%s]%s", name, owners, more), "")
	}
	background, kept := owner("background"), owner("kept")
	s.Apply(
		owned("of-a-job", "{apiVersion: batch/v1, kind: Job, name: j, uid: elsewhere}", ""),
		owned("collected", background, ""),
		owned("shared", background+","+kept, ""),
		owned("orphan", owner("orphaning"), ""),
		owned("blocker", owner("foreground"), ", finalizers: [example.com/hold]"))

	s.Kubectl("delete", "lq", "background")
	s.AwaitGone("workload/collected")
	s.Await("workload/shared", "{.metadata.ownerReferences[*].name}", "kept")

	s.Kubectl("delete", "--timeout=1m", "--cascade=orphan", "lq", "orphaning")
	require.Empty(t, s.Field("workload/orphan", "{.metadata.ownerReferences}"))

	s.Kubectl("delete", "--wait=false", "--cascade=foreground", "lq", "foreground")
	s.Await("workload/blocker", "{.metadata.deletionGracePeriodSeconds} {.metadata.finalizers[*]}", "0 example.com/hold")
	require.Equal(t, "foregroundDeletion", s.Field("lq/foreground", "{.metadata.finalizers[*]}"))
	s.Kubectl("patch", "workload", "blocker", "--type=merge", "-p", "metadata: {finalizers: null}")
	s.AwaitGone("lq/foreground")

	// An owner that goes while the collector is off is noticed at the next start.
	s.crash("--controllers=*,-garbagecollector")
	s.Kubectl("delete", "lq", "kept")
	s.crash()
	s.Await("workloads", "{.items[*].metadata.name}", "of-a-job orphan")
}
