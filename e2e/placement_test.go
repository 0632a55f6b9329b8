package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	shares           = `{range .spec.shares[*]}{.cluster}={.replicas} {end}`
	scheduledMessage = `{.status.conditions[?(@.type=="Scheduled")].message}`
	readyReason      = `{.status.conditions[?(@.type=="Ready")].reason}`
)

// policyFor picks the Workloads from placed with its name.
func policyFor(name, spec string) string {
	return ownManifest("PlacementPolicy", "name: "+name, "workloadSelector: {labelSelector: {matchLabels: {policy: "+name+"}}}, "+spec)
}

func placed(name, policy string, count int, cpu string) string {
	return manifest("Workload", "name: "+name+", labels: {policy: "+policy+"}", "queueName: q, podSets: ["+podSet(fmt.Sprintf("name: main, count: %d, ", count), cpu)+"]")
}

// restartWith gives the next manager these flags besides the fleet's.
func (f *fleet) restartWith(flags ...string) {
	f.Kill()
	own := f.flags
	f.flags = slices.Concat(flags, own)
	f.restart()
	f.flags = own
}

func (s *server) awaitDashboard(route, text string) {
	s.t.Helper()
	dashboard, err := lab.StartDashboard(s.t.Context(), sluiceBinary, s.dir, "--kubeconfig", s.Kubeconfig)
	require.NoError(s.t, err)
	defer dashboard.Kill()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, dashboard.Origin+route, nil)
		require.NoError(c, err)
		request.Header.Set("Authorization", "Bearer "+dashboard.Token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(c, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Contains(c, string(body), text)
	}, patience, poll)
}

func TestPolicyChoosesOneCluster(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	small, large := f.push("small", "4"), f.push("large", "6")
	f.open()
	f.Apply(ownManifest("MemberCluster", "name: large", "taints: [{key: repair, effect: NoSchedule}]"), policyFor("best", ""))
	f.Await("membercluster/large", readyReason+" {.status.resourceSummary.source} {.status.resourceSummary.allocatable.cpu}", "Connected Quota 6")

	t.Log("Work that fits nowhere says why, wherever one looks, and starts once it fits.")
	const noFit = "0/2 clusters are available: 1 cluster(s) did not have enough room, 1 cluster(s) had untolerated taint {repair:NoSchedule}."
	f.Apply(placed("wide", "best", 5, "1"))
	f.Await("placement/wide", scheduledMessage, noFit)
	f.awaitWorkload("wide", checkSays(noFit))
	for _, command := range []string{"explain wide", "status"} {
		assert.Contains(t, strings.Join(strings.Fields(f.shell().output(strings.Fields(command)...)), " "), noFit, command)
	}
	assert.Regexp(t, `wide .* Reserved .* fits on no cluster`, f.shell().output("list"))
	f.awaitDashboard("/api/workloads?scope=all&state=running&offset=0&limit=9", `"reason":"fits on no cluster","message":"`+noFit)
	jobOwner{f.server, "wide"}.awaitEvent("Unschedulable")
	f.Apply(ownManifest("MemberCluster", "name: large", ""))
	f.awaitWorkload("wide", isOn("large"))
	assert.Contains(t, f.shell().output("explain", "wide"), "Placed on large")
	assert.NotContains(t, f.shell().output("status"), "no cluster")
	f.Await("membercluster/large", "{.status.resourceSummary.allocated.cpu}", "5")
	large.end("wide", "Succeeded")
	f.awaitWorkload("wide", hasEnded("Succeeded"))
	f.Kubectl("delete", "workload/wide")
	f.AwaitGone("placement/wide")

	t.Log("A burst is spread by the room that it takes, and what is left over waits on the manager.")
	f.Apply(placed("a", "best", 1, "4"), placed("b", "best", 1, "4"), placed("c", "best", 1, "4"))
	var first string
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		states, _, _ := f.Try("", "get", "placements", "-o", `jsonpath={range .items[*]}{.spec.shares[*].cluster}/{.status.shares[*].state} {end}`)
		assert.ElementsMatch(c, []string{"large/Running", "small/Running", "/"}, strings.Fields(states))
		first, _, _ = small.Try("", "get", "workloads", "-o", "jsonpath={.items[*].metadata.name}")
	}, patience, poll)
	small.end(first, "Succeeded")
	for _, name := range []string{"a", "b", "c"} {
		f.awaitStarts(name, 1)
	}
	f.Kubectl("delete", "workloads", "--all")
	f.awaitNothingLeft()

	t.Log("A member that is cut off takes nothing new.")
	large.relay.Set(lab.Cut)
	f.Await("membercluster/large", readyReason, "NotConnected")
	f.Apply(placed("careful", "best", 1, "1"))
	f.awaitWorkload("careful", isOn("small"))

	t.Log("Another scheduler's policy is left to it, and without any policy the dispatcher takes over.")
	f.Apply(policyFor("theirs", "schedulerName: other"), policyFor("nowhere", "clusterAffinity: {clusterNames: [absent]}"))
	f.Apply(placed("foreign", "theirs", 1, "1"), placed("stuck", "nowhere", 1, "1"))
	f.awaitWorkload("stuck", checkSays("did not match the placement cluster affinity constraint"))
	f.Kubectl("delete", "placementpolicy/nowhere")
	f.awaitWorkload("stuck", isOn("small"))
	assert.Contains(t, f.shell().output("explain", "foreign"), "The scheduler other has not placed it yet")
	f.Apply(placed("by-hand", "theirs", 1, "1"))
	f.Apply(ownManifest("Placement", "name: by-hand",
		"workloadUID: '"+f.Field("workload/by-hand", "{.metadata.uid}")+"', type: Single, replicas: 1, shares: [{id: 1, cluster: small, replicas: 1}]"))
	small.end("by-hand", "Succeeded")
	f.restartWith("--scheduler-name=other", "--plugins=*,-ClusterAffinity")
	f.awaitWorkload("foreign", isOn("small"))
	f.Apply(policyFor("theirs", "schedulerName: other, clusterAffinity: {clusterNames: [absent]}"), placed("unfiltered", "theirs", 1, "1"))
	f.awaitWorkload("unfiltered", isOn("small"))
}

func podsOf(w *kueue.Workload) int32 { return w.Spec.PodSets[0].Count }

func TestWorkOnSeveralClustersFailsOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "workerLostTimeout: 2s")
	a, b, c := f.push("a", "18"), f.push("b", "12"), f.push("c", "6")
	f.open()
	f.Apply(
		policyFor("by-room", "replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}"),
		policyFor("twice", "replicaScheduling: {replicaSchedulingType: Duplicated}, spreadConstraints: [{minGroups: 2, maxGroups: 2}]"),
	)
	// A new generation tells this manager's word from that of the one before.
	generation := 0
	awaitIdleMembers := func() {
		generation++
		spec := fmt.Sprint("provider: p", generation)
		f.Apply(ownManifest("MemberCluster", "name: a", spec), ownManifest("MemberCluster", "name: b", spec), ownManifest("MemberCluster", "name: c", spec))
		f.Await("memberclusters", "{range .items[*].status}{.conditions[0].observedGeneration} {.conditions[0].status} {.resourceSummary.allocated.cpu},{end}",
			strings.Repeat(fmt.Sprint(generation, " True 0,"), 3))
	}
	awaitIdleMembers()
	f.Apply(placed("divided", "by-room", 12, "1"))
	f.Await("placement/divided", shares, "a=6 b=4 c=2 ")
	first := a.awaitWorkload("divided-share-1", isStarted)
	assert.EqualValues(t, 4, podsOf(b.awaitWorkload("divided-share-2", isStarted)))
	f.Apply(placed("copied", "twice", 2, "0"))
	f.Await("placement/copied", shares, "a=2 b=2 ")
	b.awaitWorkload("copied", isStarted)

	t.Log("Only the shares of a lost member move, and what it still runs is removed when it returns.")
	c.end("divided-share-3", "Succeeded")
	b.relay.Set(lab.Cut)
	f.Await("placement/divided", "{.spec.evictions[*].fromCluster} {.spec.evictions[*].reason} {.spec.shares[*].id}", "b ClusterLost 1 3 4 5")
	moved := podsOf(a.awaitWorkload("divided-share-4", isStarted)) + podsOf(c.awaitWorkload("divided-share-5", isStarted))
	assert.EqualValues(t, 4, moved)
	assert.Equal(t, first.UID, a.awaitWorkload("divided-share-1", isStarted).UID)
	f.Await("placement/copied", shares, "a=2 c=2 ")
	jobOwner{f.server, "divided"}.awaitEvent("ClusterLost")
	b.awaitOnly("divided-share-2", "copied")
	b.relay.Set(lab.Up)
	b.awaitOnly()

	t.Log("A restart of the manager moves nothing.")
	before := f.Field("placements", "{.items[*].spec}")
	f.restartWith("--enable-empty-workload-propagation")
	for _, end := range []struct {
		*site
		name string
	}{{a, "divided-share-1"}, {a, "divided-share-4"}, {c, "divided-share-5"}, {a, "copied"}, {c, "copied"}} {
		end.end(end.name, "Succeeded")
	}
	f.awaitWorkload("divided", hasEnded("Succeeded"))
	f.awaitWorkload("copied", hasEnded("Succeeded"))
	assert.Equal(t, before, f.Field("placements", "{.items[*].spec}"))
	f.awaitNothingLeft()

	t.Log("Copies without pods are made only on request, and nobody waits for their end.")
	awaitIdleMembers()
	f.Apply(placed("lone", "by-room", 1, "1"))
	f.Await("placement/lone", shares, "a=1 b=0 c=0 ")
	assert.Zero(t, podsOf(c.awaitWorkload("lone-share-3", func(*kueue.Workload) bool { return true })))
	a.end("lone-share-1", "Succeeded")
	f.awaitWorkload("lone", hasEnded("Succeeded"))
	f.awaitNothingLeft()
	f.restartWith()
	awaitIdleMembers()
	f.Apply(placed("plain", "by-room", 1, "1"), placed("vast", "by-room", 40, "1"))
	f.Await("placement/plain", shares, "a=1 ")
	f.Await("placement/vast", scheduledMessage, "Clusters available replicas 35 are not enough to schedule.")

	t.Log("A share that its member drops goes to another.")
	a.awaitWorkload("plain-share-1", isStarted)
	a.Kubectl("delete", "workload/plain-share-1", "--wait=false")
	f.Await("placement/plain", "{.spec.evictions[*].reason} "+shares, "ShareRefused b=1 ")
	b.end("plain-share-2", "Failed")
	f.awaitWorkload("plain", hasEnded("Failed"))
}
