package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/pki"
)

// patientElection never lets a Lease expire, so that a busy machine moves no leader, and a change must be a handover.
var patientElection = []string{"--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m", "--leader-elect-retry-period=200ms"}

func startEtcd(t *testing.T) *lab.Etcd {
	etcd, err := lab.StartEtcd(t.Context(), etcdBinary, t.TempDir(), 1, "--unsafe-no-fsync")
	require.NoError(t, err)
	t.Cleanup(etcd.Stop)
	return etcd
}

// servePair starts two replicas at the same moment.
func servePair(t *testing.T, etcd *lab.Etcd) (leader, follower *server) {
	var starting errgroup.Group
	var started [2]*lab.Sluice
	pair := [2]*server{{t: t, dir: t.TempDir()}, {t: t, dir: t.TempDir()}}
	for i, s := range pair {
		starting.Go(func() (err error) {
			started[i], err = lab.StartSluice(t.Context(), sluiceBinary, s.dir, append([]string{"--etcd-servers", etcd.Servers()}, patientElection...)...)
			return err
		})
	}
	require.NoError(t, starting.Wait())
	pair[0].adopt(started[0])
	pair[1].adopt(started[1])
	i, err := lab.AwaitLeader(t.Context(), pair[0].Process, pair[1].Process)
	require.NoError(t, err)
	return pair[i], pair[1-i]
}

// TestReplicas shares one pair among its steps, of which the last ends the first leader.
func TestReplicas(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	leader, follower := servePair(t, etcd)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *lab.Etcd, *server, *server)
	}{
		{"credentials are good on both", credentialsAreGoodOnBoth},
		{"both give the leader's answers", bothGiveTheLeadersAnswers},
		{"an outage needs no restart", anOutageNeedsNoRestart},
		{"a quota is exact across a handover", aQuotaIsExactAcrossAHandover},
	} {
		t.Log(step.name)
		step.run(t, etcd, leader, follower)
	}
}

func credentialsAreGoodOnBoth(t *testing.T, _ *lab.Etcd, leader, follower *server) {
	require.Equal(t, leader.Config.CAData, follower.Config.CAData)
	require.Equal(t, http.StatusOK, follower.statusWith(leader.Config))
	require.Equal(t, "ok", follower.Kubectl("get", "--raw", "/readyz"))
	require.NotEmpty(t, follower.With("--namespace", "sluice-system").Field("lease/sluice", "{.spec.holderIdentity}"))
	require.Contains(t, follower.Refused("", "delete", "--namespace", "sluice-system", "lease/sluice"), "MethodNotAllowed")
	require.Contains(t, failToServe(t, leader.dir, "--etcd-servers", "http://127.0.0.1:1"), "is in use by another server")

	ann, bob := follower.addUser("ann", "--namespace", "default"), leader.addUser("bob", "--namespace", "default")
	require.Equal(t, http.StatusOK, leader.statusWith(ann.Config))
	require.Equal(t, http.StatusOK, follower.statusWith(bob.Config))
	follower.user("remove", "bob")
	require.Equal(t, http.StatusUnauthorized, follower.statusWith(bob.Config))
	require.Eventually(t, func() bool { return leader.statusWith(bob.Config) == http.StatusUnauthorized }, patience, poll)

	// Only a replica can speak for a user, or ask the ledger.
	member := kubernetes.NewForConfigOrDie(ann.Config).RESTClient()
	for _, path := range []string{"/users", "/replica/quotas"} {
		var code int
		member.Post().AbsPath(path).SetHeader("Sluice-Replica-Token", "guess").SetHeader("Sluice-Replica-User", "e30=").Body([]byte("{}")).Do(t.Context()).StatusCode(&code)
		require.Equal(t, http.StatusForbidden, code, path)
	}
}

func bothGiveTheLeadersAnswers(t *testing.T, _ *lab.Etcd, leader, follower *server) {
	follower.Apply(flavor("f"), queues(cpuQuota("1")), namespace("name: other"), manifest("LocalQueue", "name: q, namespace: other", "clusterQueue: q"))
	follower.Apply(smallWorkloadIn("other", "secret"))
	follower.With("--namespace", "other").Await("workload/secret", `{.status.conditions[?(@.type=="Admitted")].status}`, "True")
	follower.Apply(workload("first", "1"), workload("second", "1"))
	for _, s := range []*server{leader, follower} {
		s.awaitLine("v1beta2/clusterqueues/q/pendingworkloads", "first:0/0 second:1/1")
		require.EqualValues(t, 2, s.outlook("second").Position)
		require.Contains(t, s.advise(0, "", "explain", "first"), "secret")
		require.Contains(t, s.Warned(clusterQuota("odd", ofTeam, "hard: {count/nonesuches.example.com: 1}"), "create", "--dry-run=server", "-f", "-"), "nonesuches")
	}
	require.Equal(t, leader.try(0, queues(cpuQuota("9")), workload("third", "1")), follower.try(0, queues(cpuQuota("9")), workload("third", "1")))
	// The leader knows who has asked.
	advice := follower.addUser("cy", "--namespace", "default").advise(0, "", "explain", "first")
	require.Contains(t, advice, "first is waiting")
	require.NotContains(t, advice, "secret")

	require.Contains(t, leader.Kubectl("get", "--raw", "/metrics"), "kueue_pending_workloads{")
	require.NotContains(t, follower.Kubectl("get", "--raw", "/metrics"), "kueue_pending_workloads{")
}

func anOutageNeedsNoRestart(t *testing.T, etcd *lab.Etcd, leader, follower *server) {
	// Its writes are not synced, so it has to stop in order.
	_ = etcd.Members[0].Signal(syscall.SIGTERM) // It ends by that signal.
	require.Contains(t, follower.Refused(flavor("late"), "create", "--validate=false", "-f", "-"), "(ServiceUnavailable): error when creating \"STDIN\": Sluice's storage, etcd, is unavailable")
	require.Equal(t, "ok", leader.Kubectl("get", "--raw", "/livez"))
	require.NoError(t, etcd.Revive(t.Context()))
	for _, s := range []*server{leader, follower} {
		s.Await("clusterqueue/q", counts, "2 1 1 1")
	}
	follower.Kubectl("delete", "--namespace", "other", "workload/secret")
	leader.awaitAdmitted("first")
}

func aQuotaIsExactAcrossAHandover(t *testing.T, _ *lab.Etcd, leader, follower *server) {
	follower.Apply(namespace("name: a, labels: {team: a}"), clusterQuota("team", ofTeam, "hard: {count/workloads.kueue.x-k8s.io: 60}"))
	const total = `{.status.total.used.count/workloads\.kueue\.x-k8s\.io}`
	follower.Await("clusterresourcequota/team", total, "0")
	var lock sync.Mutex
	answers := map[int]int{}
	create := func(s *server, from, to int) {
		var all sync.WaitGroup
		client := kubernetes.NewForConfigOrDie(s.Config).RESTClient()
		for i := from; i < to; i++ {
			all.Go(func() {
				var code int
				client.Post().AbsPath("/apis/kueue.x-k8s.io/v1beta2/namespaces/a/workloads").MaxRetries(100).
					SetHeader("Content-Type", "application/yaml").Body([]byte(workload(fmt.Sprint("w", i), "1"))).Do(t.Context()).StatusCode(&code)
				lock.Lock()
				defer lock.Unlock()
				answers[code]++
			})
		}
		all.Wait()
	}
	var both sync.WaitGroup
	both.Go(func() { create(leader, 0, 20) })
	create(follower, 20, 40)
	both.Wait()
	both.Go(func() { create(follower, 40, 100) })
	assert.NoError(t, leader.Signal(syscall.SIGTERM))
	both.Wait()
	require.Equal(t, map[int]int{http.StatusCreated: 60, http.StatusForbidden: 40}, answers)
	follower.Await("clusterresourcequota/team", total, "60")
	follower.finish("first")
	follower.awaitAdmitted("second")
}

// everything returns all objects but the Events, which the scheduler adds to, and how many of those there are.
func (s *server) everything() (objects []unstructured.Unstructured, events int) {
	var list unstructured.UnstructuredList
	kinds := "namespaces,resourceflavors,clusterqueues,localqueues,workloads,clusterresourcequotas"
	require.NoError(s.t, json.Unmarshal([]byte(s.Kubectl("get", kinds, "-A", "-o", "json", "--show-managed-fields")), &list))
	for i := range list.Items {
		list.Items[i].SetResourceVersion("")
	}
	return list.Items, strings.Count(s.Kubectl("get", "events", "-A", "-o", "name"), "\n")
}

func runSluice(t *testing.T, status int, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), sluiceBinary, args...)
	output, _ := command.CombinedOutput()
	require.Equal(t, status, command.ProcessState.ExitCode(), "sluice %q: %s", args, output)
	return string(output)
}

func TestCopyToEtcdAndBack(t *testing.T) {
	t.Parallel()
	onEtcd, s := []string{"--etcd-servers", startEtcd(t).Servers()}, &server{t: t, dir: t.TempDir(), ownStorage: true}
	copyTo := func(status int, target string) string {
		return runSluice(t, status, append([]string{"db", "copy", "--to", target, "--data-dir", filepath.Join(s.dir, "data")}, onEtcd...)...)
	}
	s.start()
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("runs", "1"))
	s.awaitAdmitted("runs")
	s.Apply(workload("waits", "1"))
	s.Await("workload/waits", `{.status.conditions[?(@.type=="QuotaReserved")].status}`, "False")
	s.Await("clusterqueue/q", counts, "1 1 1 1")
	s.Await("localqueue/q", "{.status.pendingWorkloads} {.status.admittedWorkloads}", "1 1")
	s.Await("resourceflavor/f", "{.metadata.finalizers[0]}", "kueue.x-k8s.io/resource-in-use")
	ann := s.addUser("ann", "--namespace", "default")
	objects, events := s.everything()

	var version string
	stop := func() {
		version = s.Field("workload/waits", "{.metadata.resourceVersion}")
		require.NoError(t, s.Signal(syscall.SIGTERM))
	}
	requireMoved := func(flags ...string) {
		s.start(flags...)
		moved, movedEvents := s.everything()
		require.Equal(t, objects, moved)
		require.GreaterOrEqual(t, movedEvents, events)
		require.Equal(t, http.StatusOK, s.statusWith(ann.Config))
		require.Greater(t, s.Field("workload/waits", "{.metadata.resourceVersion}"), version)
		// A client from before is sent to list again, by a watch cache and by the store alike.
		for _, path := range []string{"/apis/kueue.x-k8s.io/v1beta2/workloads", "/api/v1/events"} {
			require.Contains(t, s.Kubectl("get", "--raw", path+"?watch=1&timeoutSeconds=60&resourceVersion="+version), `"code":410`)
		}
	}

	require.Contains(t, copyTo(1, "etcd"), "is in use by another server")
	stop()
	require.Contains(t, copyTo(1, "bbolt"), "holds no database")
	require.Regexp(t, `\(100%\)\.\nCopied and verified \d+ keys`, copyTo(0, "etcd"))
	require.Contains(t, copyTo(1, "etcd"), "is not empty")
	requireMoved(onEtcd...)

	backup := filepath.Join(t.TempDir(), "backup")
	s.advise(0, "", "backup", backup)
	require.Contains(t, copyTo(1, "bbolt"), "is in use: stop all replicas")
	stop()
	require.Contains(t, runSluice(t, 1, append([]string{"restore", backup}, onEtcd...)...), "is not empty")
	restored := append([]string{"--etcd-prefix", "/restored"}, onEtcd...)
	runSluice(t, 0, append([]string{"restore", backup}, restored...)...)
	requireMoved(restored...)

	stop()
	// A replica that could not sign off in time counts as running for some seconds.
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Contains(c, copyTo(1, "bbolt"), "is not empty") }, patience, poll)
	require.NoError(t, os.Remove(filepath.Join(s.dir, "data", "sluice.db")))
	copyTo(0, "bbolt")
	requireMoved()
	s.finish("runs")
	s.awaitAdmitted("waits")
}

func TestWithoutAnElectionTheLaterReplicaWins(t *testing.T) {
	t.Parallel()
	flags := []string{"--etcd-servers", startEtcd(t).Servers(), "--leader-elect=false"}
	earlier, later := &server{t: t, dir: t.TempDir(), ownStorage: true}, &server{t: t, dir: t.TempDir(), ownStorage: true}
	earlier.start(flags...)
	later.start(flags...)
	require.EqualError(t, earlier.Wait(), "exit status 1")
	require.Contains(t, earlier.Output(), "another replica has taken over")
	later.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "1"))
	later.awaitAdmitted("w")
}

func TestEtcdOverMutualTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	encoded, err := pki.NewAuthority()
	require.NoError(t, err)
	authority, err := pki.ParseAuthority(encoded)
	require.NoError(t, err)
	bundle, bundleErr := authority.Bundle()
	serving, servingErr := authority.Server([]string{"127.0.0.1"})
	client, clientErr := authority.Client("sluice")
	ports, err := lab.FreePorts(t.Context(), 1)
	require.NoError(t, errors.Join(bundleErr, servingErr, clientErr, err))
	ca, secure := write("ca.crt", bundle), fmt.Sprint("https://127.0.0.1:", ports[0])
	etcd := exec.CommandContext(t.Context(), etcdBinary, "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--listen-peer-urls", "http://127.0.0.1:0",
		"--listen-client-urls", secure, "--advertise-client-urls", secure, "--client-cert-auth", "--trusted-ca-file", ca,
		"--cert-file", write("etcd.crt", serving.Certificate), "--key-file", write("etcd.key", serving.Key))
	require.NoError(t, etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() }) // It would only say that it was killed.

	flags := []string{"--etcd-servers", secure, "--etcd-certfile", write("tls.crt", client.Certificate), "--etcd-keyfile", write("tls.key", client.Key)}
	require.Contains(t, failToServe(t, dir, append(flags, "--etcd-cafile", filepath.Join(dir, "nonesuch"))...), "nonesuch: no such file")
	// On a busy machine etcd may not listen yet.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Contains(c, failToServe(t, dir, flags...), "certificate signed by unknown authority")
	}, 2*patience, poll)
	s := &server{t: t, dir: dir, ownStorage: true}
	s.start(append(flags, "--etcd-cafile", ca)...)
	s.Apply(flavor("f"))
}
