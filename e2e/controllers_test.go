package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInactiveQueueSaysWhyAndRecovers(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.apply(queues("cohortName: a, "+cpuQuota("1")), workload("w", "1"))
	s.await("cq/q", activeReason, "FlavorNotFound")
	s.await("lq/q", activeReason, "ClusterQueueIsInactive")
	s.await("workload/w", waitMessage, "ClusterQueue q is inactive")

	s.apply(manifest("Cohort", "name: a", "parentName: b"), manifest("Cohort", "name: b", "parentName: a"), flavor("f"))
	s.await("cq/q", activeReason, "CohortCycle")
	s.await("events", `{.items[?(@.involvedObject.kind=="Cohort")].reason}`, "CohortCycle CohortCycle")

	s.kubectl("delete", "cohort", "b")
	s.awaitAdmitted("w")
	s.await("cq/q", activeReason, "Ready")
	s.await("lq/q", activeReason, "Ready")
}

func TestFinalizersHoldWhatIsInUse(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.apply(flavor("f"), queues(cpuQuota("2")), workload("w", "1"))
	s.awaitAdmitted("w")
	s.kubectl("delete", "--wait=false", "rf/f", "cq/q")
	s.apply(workload("late", "1"))
	s.await("workload/late", waitMessage, "ClusterQueue q is inactive")
	s.await("cq/q", activeReason, "Terminating")
	s.await("events", `{.items[?(@.involvedObject.kind=="ResourceFlavor")].reason}`, "InUse")

	s.finish("w")
	s.awaitGone("cq/q")
	s.awaitGone("rf/f")
	s.await("lq/q", activeReason, "ClusterQueueDoesNotExist")

	s.apply(manifest("Workload", "name: abandoned, finalizers: [kueue.x-k8s.io/resource-in-use]", ""))
	s.kubectl("delete", "--timeout=1m", "workload", "abandoned")
}

func TestDeletingANamespaceRemovesItsContents(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.kubectl("create", "namespace", "team")
	s.apply(flavor("f"), queues(cpuQuota("1")))
	s.pipe(manifest("LocalQueue", "name: q, finalizers: [example.com/hold]", "clusterQueue: q")+"---\n"+workload("w", "1"), "-n", "team", "apply", "-f", "-")
	s.kubectl("-n", "team", "wait", "--for=condition=Admitted", "--timeout=1m", "workload/w")
	s.apply(workload("next", "1"))

	s.kubectl("delete", "--wait=false", "namespace", "team")
	s.awaitAdmitted("next")
	s.await("ns/team", "{.status.phase}", "Terminating")
	require.Contains(t, s.refused(workload("late", "1"), "-n", "team", "create", "-f", "-"), "namespace team is being terminated")
	s.kubectl("-n", "team", "patch", "lq", "q", "--type=merge", "-p", "metadata: {finalizers: null}")
	s.awaitGone("ns/team")

	s.kubectl("create", "namespace", "team")
	require.Empty(t, s.kubectl("-n", "team", "get", "workloads,lq,events", "-o", "name"))
	require.Contains(t, s.refused("", "delete", "namespace", "default"), "may not be deleted")
}

func TestCollectsObjectsWhoseOwnerIsGone(t *testing.T) {
	t.Parallel()
	s := serve(t)
	owner := func(name string) string {
		s.apply(manifest("LocalQueue", "name: "+name, ""))
		return fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, name: %s, uid: %s, blockOwnerDeletion: true}", name, s.field("lq/"+name, "{.metadata.uid}"))
	}
	owned := func(name, owners, more string) string {
		return manifest("Workload", fmt.Sprintf("name: %s, ownerReferences: [%s]%s", name, owners, more), "")
	}
	background, kept := owner("background"), owner("kept")
	s.apply(
		owned("of-a-job", "{apiVersion: batch/v1, kind: Job, name: j, uid: elsewhere}", ""),
		owned("collected", background, ""),
		owned("shared", background+","+kept, ""),
		owned("orphan", owner("orphaning"), ""),
		owned("blocker", owner("foreground"), ", finalizers: [example.com/hold]"))

	s.kubectl("delete", "lq", "background")
	s.awaitGone("workload/collected")
	s.await("workload/shared", "{.metadata.ownerReferences[*].name}", "kept")

	s.kubectl("delete", "--timeout=1m", "--cascade=orphan", "lq", "orphaning")
	require.Empty(t, s.field("workload/orphan", "{.metadata.ownerReferences}"))

	s.kubectl("delete", "--wait=false", "--cascade=foreground", "lq", "foreground")
	s.await("workload/blocker", "{.metadata.deletionGracePeriodSeconds} {.metadata.finalizers[*]}", "0 example.com/hold")
	require.Equal(t, "foregroundDeletion", s.field("lq/foreground", "{.metadata.finalizers[*]}"))
	s.kubectl("patch", "workload", "blocker", "--type=merge", "-p", "metadata: {finalizers: null}")
	s.awaitGone("lq/foreground")

	// An owner that goes while the collector is off is noticed at the next start.
	s.crash("--controllers=*,-garbagecollector")
	s.kubectl("delete", "lq", "kept")
	s.crash()
	s.await("workloads", "{.items[*].metadata.name}", "of-a-job orphan")
}
