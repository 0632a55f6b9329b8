package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/multikueue"
)

func hasEnded(reason string) func(*kueue.Workload) bool {
	return func(w *kueue.Workload) bool {
		finished := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished)
		return finished != nil && finished.Reason == reason
	}
}

func TestWorkGoesToTheMemberWithRoom(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "origin: hub, gcInterval: 100ms")
	east, west := f.push("east", "2"), f.push("west", "2")
	east.Apply(workload("own", "2"))
	west.Apply(workload("own", "2"))
	f.open()

	f.Apply(workload("w", "2"))
	waiting := f.awaitWorkload("w", checkSays("west (couldn't assign flavors"))
	assert.Equal(t, []string{"east", "west"}, waiting.Status.NominatedClusterNames)
	east.awaitOnly("own", "w")
	f.Kubectl("patch", "workload/w", "--type=merge", "-p", `{"spec":{"priority":7}}`)
	west.Await("workload/w", `{.spec.priority} {.metadata.labels.kueue\.x-k8s\.io/multikueue-origin}`, "7 hub")

	west.Kubectl("delete", "workload/own")
	chosen := f.awaitWorkload("w", isOn("west"))
	assert.Empty(t, chosen.Status.NominatedClusterNames)
	assert.Equal(t, `The workload got reservation on "west"`, chosen.Status.AdmissionChecks[0].Message)
	east.awaitOnly("own")
	west.end("w", "Failed")
	ended := f.awaitWorkload("w", hasEnded("Failed"))
	assert.Equal(t, "It ended on west", meta.FindStatusCondition(ended.Status.Conditions, kueue.WorkloadFinished).Message)
	west.awaitOnly()
	f.awaitStarts("w", 1)

	t.Log("A copy that is deleted on its member is sent again, and one that is deactivated on the manager is removed.")
	f.Apply(workload("again", "2"))
	west.awaitWorkload("again", isStarted)
	west.Kubectl("delete", "workload/again", "--wait=false")
	f.awaitStarts("again", 2)
	f.Kubectl("patch", "workload/again", "--type=merge", "-p", `{"spec":{"active":false}}`)
	f.awaitWorkload("again", func(w *kueue.Workload) bool { return w.Status.Admission == nil })
	assert.Empty(t, west.Field("workloads", "{.items[*].metadata.name}"), "quota is given back only after the copy has gone")

	t.Log("The collector takes what has this manager's origin, and nothing else.")
	labelled := func(name, origin string) string {
		return strings.Replace(workload(name, "1"), "name: "+name, "name: "+name+", labels: {"+kueue.MultiKueueOriginLabel+": "+origin+"}", 1)
	}
	east.Apply(labelled("another-managers", "other"), labelled("leftover", "hub"))
	east.awaitOnly("own", "another-managers")

	t.Log("A Workload of the member's own is not taken for a copy.")
	west.Apply(workload("own", "2"))
	f.Apply(workload("own", "1"))
	f.awaitWorkload("own", checkSays("east (The member has another Workload named default/own)"))
	f.Kubectl("delete", "workload/own")
	f.Await("deliveries", "{.items[*].metadata.name}", "")
	east.awaitOnly("own", "another-managers")

	f.Apply(strings.Replace(workload("owned", "1"), "name: owned", "name: owned, ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: a, uid: b}]", 1))
	jobOwner{f.server, "owned"}.awaitEvent("AdmissionCheckRejected")
}

func TestMemberIsCutOffAndComesBack(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"push", "pull"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "workerLostTimeout: 1h")
			far := map[string]func(name, cpu string) *site{"push": f.push, "pull": f.pull}[mode]("far", "2")
			near := f.push("near", "0")
			f.open()
			f.Apply(workload("short", "1"), workload("deleted", "1"))
			far.awaitWorkload("short", isStarted)
			far.awaitWorkload("deleted", isStarted)
			near.Apply(queues(cpuQuota("2")))

			t.Log("Short of the timeout its work stays where it is, and what happened meanwhile is caught up with.")
			far.relay.Set(lab.Cut)
			f.Kubectl("delete", "workload/deleted")
			far.end("short", "Succeeded")
			f.Apply(workload("new", "1"))
			near.end("new", "Succeeded")
			f.awaitWorkload("new", hasEnded("Succeeded"))
			far.awaitOnly("short", "deleted")
			far.relay.Set(lab.Up)
			f.awaitWorkload("short", hasEnded("Succeeded"))
			f.awaitNothingLeft()
			f.awaitStarts("short", 1)

			near.Apply(queues(cpuQuota("0")))
			f.Apply(workload("long", "1"))
			far.awaitWorkload("long", isStarted)
			near.Apply(queues(cpuQuota("2")))

			t.Log("After the timeout it runs elsewhere too, until the member is back.")
			far.relay.Set(lab.Cut)
			f.Kill()
			f.flags = append(f.flags, f.settingsFlag("multiKueue: {workerLostTimeout: 2s}"), "--cluster-monitor-grace-period=2s")
			f.restart()
			f.awaitWorkload("long", isOn("near"))
			f.awaitStarts("long", 2)
			far.awaitOnly("long")
			f.awaitEventSaying(`Reserving remote lost, Previously: "Ready"`)
			far.relay.Set(lab.Up)
			far.awaitOnly()
			near.end("long", "Succeeded")
			f.awaitWorkload("long", hasEnded("Succeeded"))
			f.awaitNothingLeft()
		})
	}
}

func TestManagerThatLostItsDataStopsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "gcInterval: 100ms")
	east, west := f.push("east", "1"), f.pull("west", "0")
	f.open()
	f.Apply(workload("a", "1"))
	east.awaitWorkload("a", isStarted)
	west.Apply(queues(cpuQuota("1")))
	f.Apply(workload("b", "1"))
	west.awaitWorkload("b", isStarted)
	f.Apply(workload("waiting", "1"))
	east.awaitOnly("a", "waiting")
	west.awaitOnly("b", "waiting")

	f.Kill()
	west.agent.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(f.dir, "data")))
	f.restart()
	f.startAgent(west)
	f.open()
	// That the copy which never started is gone shows that the collectors have run.
	east.awaitOnly("a")
	west.awaitOnly("b")
	f.Await("deliveries", "{range .items[*]}{.spec.copy.cluster} {.spec.copy.name} {.spec.action} {.status.phase}, {end}", "east a Observe Running, west b Observe Running, ")

	t.Log("A new Workload of the same name is other work.")
	f.Apply(workload("a", "1"))
	west.awaitOnly("a", "b")
	f.Kubectl("delete", "workload/a")
	west.awaitOnly("b")
	east.end("a", "Succeeded")
	west.end("b", "Succeeded")
	f.awaitNothingLeft()
	f.awaitStarts("a", 1)
}

func TestRestoredManagerAdoptsWhatHasStarted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	east, west := f.push("east", "0"), f.push("west", "0")
	f.open()
	f.Apply(workload("w", "1"))
	east.awaitOnly("w")
	west.awaitOnly("w")
	data, old := filepath.Join(f.dir, "data"), filepath.Join(f.dir, "old")
	require.NoError(t, f.Signal(syscall.SIGTERM))
	require.NoError(t, os.CopyFS(old, os.DirFS(data)))

	f.restart()
	west.Apply(queues(cpuQuota("1")))
	west.awaitWorkload("w", isStarted)
	east.awaitOnly()
	f.Kill()
	require.NoError(t, os.RemoveAll(data))
	require.NoError(t, os.Rename(old, data))

	f.restart()
	f.awaitWorkload("w", isOn("west"))
	east.awaitOnly()
	west.end("w", "Succeeded")
	f.awaitWorkload("w", hasEnded("Succeeded"))
	f.awaitNothingLeft()
	f.awaitStarts("w", 1)
}

func TestAgentReachesOnlyItsOwnClustersWork(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(ownManifest("MemberCluster", "name: east", "syncMode: Pull"), ownManifest("MemberCluster", "name: west", "syncMode: Pull"), ownManifest("MemberCluster", "name: pushed", ""))
	delivery := func(cluster, name, rest string) string {
		return ownManifest("Delivery", "name: "+multikueue.DeliveryName(cluster, "default", name),
			"copy: {cluster: "+cluster+", namespace: default, name: "+name+", workload: "+name+"}, "+rest)
	}
	s.Apply(delivery("east", "e", "action: Observe"), delivery("west", "w", "action: Observe"))
	own, others := "delivery/"+multikueue.DeliveryName("west", "default", "w"), "delivery/"+multikueue.DeliveryName("east", "default", "e")
	agent := s.addUser("west-agent", "--agent-of", "west")
	assert.Contains(t, s.user("list"), "agent of west")
	assert.Contains(t, s.userRefused("add", "both", "--agent-of", "west", "--admin"), "an agent is no administrator")

	assert.Equal(t, "w", agent.Kubectl("get", "deliveries", "--field-selector", "spec.copy.cluster=west", "-o", "jsonpath={.items[*].spec.copy.name}"))
	agent.Pipe(strings.Replace(agent.Kubectl("get", own, "-o", "json"), `"spec"`, `"status": {"phase": "Running"}, "spec"`, 1), "replace", "--subresource=status", "-f", "-")
	agent.Pipe(delivery("west", "found", "action: Observe"), "create", "-f", "-")
	for _, refused := range []struct{ input, command string }{
		{"", "get deliveries"},
		{"", "get deliveries --field-selector spec.copy.cluster=east"},
		{"", "get deliveries --field-selector spec.copy.cluster!=west"},
		{"", "get deliveries --watch-only"},
		{"", "get " + others},
		{s.Kubectl("get", others, "-o", "json"), "replace --subresource=status -f -"},
		{s.Kubectl("get", own, "-o", "json"), "replace -f -"},
		{"", "delete " + own},
		{delivery("east", "x", "action: Observe"), "create -f -"},
		{delivery("west", "x", "action: Run"), "create -f -"},
		{"", "get membercluster/east --subresource=status"},
		{"", "get workloads --all-namespaces"},
		{"", "get placements --all-namespaces"},
		{"", "get clusterqueues"},
	} {
		assert.Contains(t, agent.Refused(refused.input, strings.Fields(refused.command)...), "Forbidden", refused.command)
	}

	for cluster, want := range map[string][2]string{
		"east":   {agent.Kubeconfig, `does not have the credentials of the agent of "east"`},
		"pushed": {s.Kubeconfig, "an agent needs Pull"},
	} {
		process, err := lab.StartAgent(t.Context(), sluiceBinary, s.dir, "--cluster-name", cluster, "--manager-kubeconfig", want[0], "--kubeconfig", s.Kubeconfig)
		require.NoError(t, err)
		require.Error(t, process.Wait())
		assert.Contains(t, process.Output(), want[1])
	}
}

func TestMembersKubeconfigIsCheckedAndFollowed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "workerLostTimeout: 1s")
	east := f.push("east", "1")
	good, err := os.ReadFile(filepath.Join(f.kubeconfigs, "east"))
	require.NoError(t, err)
	const secret = "s3cret-t0ken"
	withUser := func(user string) []byte {
		before, _, _ := strings.Cut(string(good), "  user:\n")
		return []byte(before + "  user: " + user + "\n")
	}
	f.Apply(pushedCluster("east", "east"), pushedCluster("outside", east.Kubeconfig),
		manifest("MultiKueueCluster", "name: secret", "clusterSource: {kubeConfig: {location: east}}"), sendingQueue("east", "outside", "absent"))
	const active = activeReason + `: {.status.conditions[0].message}`
	f.Await("multikueuecluster/east", active, "Active: Connected")
	f.Await("multikueuecluster/outside", active, `BadKubeConfig: "`+east.Kubeconfig+`" is not under --member-kubeconfig-dir`)
	f.Await("multikueuecluster/secret", active, "BadKubeConfig: a standalone server has no Secrets; use locationType Path, and --member-kubeconfig-dir")
	f.Await("admissioncheck/send", active, "SomeActiveClusters: Missing clusters: [absent], Inactive clusters: [outside]")

	f.writeKubeconfig("east", withUser("{exec: {apiVersion: client.authentication.k8s.io/v1, command: "+secret+"}}"))
	f.Await("multikueuecluster/east", active, "InsecureKubeConfig: the kubeconfig is refused: a user has exec, which runs a program; give a token or a client certificate")
	f.Await("admissioncheck/send", activeReason, "NoUsableClusters")
	f.writeKubeconfig("east", withUser("{token: "+secret+"}"))
	f.Await("multikueuecluster/east", activeReason, "ClientConnectionFailed")
	assert.NotContains(t, f.Kubectl("get", "multikueueclusters,admissionchecks,events", "-o", "yaml")+f.Output(), secret)
	f.writeKubeconfig("east", good)
	f.Await("multikueuecluster/east", active, "Active: Connected")

	f.Kubectl("delete", "multikueueconfig/all")
	f.Await("admissioncheck/send", active, `BadConfig: The parameters are not usable: the MultiKueueConfig "all" does not exist`)
	assert.Contains(t, f.Refused(manifest("MultiKueueCluster", "name: none", "clusterSource: {}"), "apply", "-f", "-"), "clusterSource")
	f.Warned(v1beta1(manifest("MultiKueueCluster", "name: old", "kubeConfig: {locationType: Path, location: east}")), "apply", "-f", "-")
	f.Await("multikueuecluster/old", active, "Active: Connected")
}

// This is the walk through docs/clusters.md.
func TestClusterExamples(t *testing.T) {
	t.Parallel()
	const examples = "../examples/clusters/"
	f := newFleet(t, "")
	east, west := serve(t, "--manifests", examples+"member.yaml"), &site{server: serve(t, "--manifests", examples+"member.yaml"), name: "west"}
	kubeconfig, err := os.ReadFile(east.Kubeconfig)
	require.NoError(t, err)
	f.writeKubeconfig("east.kubeconfig", kubeconfig)
	f.Kubectl("apply", "-f", examples+"manager.yaml")
	west.relay, err = lab.StartRelay(t.Context())
	require.NoError(t, err)
	f.startAgent(west)
	f.Await("admissioncheck/sites", activeReason, "Active")

	f.Kubectl("apply", "-f", examples+"whole.yaml")
	isPlaced := func(w *kueue.Workload) bool { return w.Status.ClusterName != nil }
	assert.ElementsMatch(t, []string{"east", "west"}, []string{*f.awaitWorkload("first", isPlaced).Status.ClusterName, *f.awaitWorkload("second", isPlaced).Status.ClusterName})
	f.Kubectl("delete", "-f", examples+"whole.yaml")
	f.Kubectl("apply", "-f", examples+"divided.yaml")
	for _, member := range []*server{east, west.server} {
		member.Await("workloads", `{.items[*].spec.podSets[0].count} {.items[*].metadata.labels.sluice\.dev/start}`, "3 true")
	}
}
