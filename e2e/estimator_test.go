package e2e

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/lab"
)

// standIn listens where an estimator would, counts its connections, and closes each once it has been handled.
func standIn(t *testing.T, handle func(net.Conn)) (address string, connections *atomic.Int32) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	connections = new(atomic.Int32)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String(), connections
}

// By its totals, scattered has room for three pods of 2 CPUs and whole for one. By its nodes, it has room for none.
// Neither has quota, so nothing runs and the room stays the same.
func TestEstimatorFlags(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	f.flags = append(f.flags, "--cluster-monitor-grace-period=1h")
	scattered, whole := f.pull("scattered", "0"), f.push("whole", "0")
	node := func(name, cpu string) string { return coreObject("Node", name, "status: {capacity: {cpu: "+cpu+"}}") }
	scattered.Apply(node("a", "1500m"), node("b", "1500m"), node("c", "1500m"), node("d", "1500m"))
	whole.Apply(node("a", "2"))
	const usualName = "karmada-scheduler-estimator-scattered"
	estimator, err := lab.StartEstimator(t.Context(), sluiceBinary, t.TempDir(), scattered.Kubeconfig, usualName)
	require.NoError(t, err)
	defer estimator.Kill()
	direct := "127.0.0.1:" + estimator.Port

	// The estimator of whole is dead throughout, which must not cost scattered its answer.
	dead, askedWhole := standIn(t, func(net.Conn) {})
	silent, askedSilent := standIn(t, func(net.Conn) { <-t.Context().Done() })
	late, _ := standIn(t, func(conn net.Conn) {
		time.Sleep(3500 * time.Millisecond) // It is longer than the default timeout.
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", direct)
		if err == nil {
			defer server.Close()
			go func() { _, _ = io.Copy(conn, server) }() // Its end is that of the other direction.
			_, _ = io.Copy(server, conn)
		}
	})
	f.open()
	f.Apply(policyFor("best", ""), ownManifest("MemberCluster", "name: whole", "estimatorAddress: '"+dead+"'"))
	f.Await("memberclusters", "{.items[*].status.resourceSummary.allocatable.cpu}", "6 2")

	submitted := 0
	submit := func(address string, flags ...string) (name string) {
		f.Kubectl("delete", "workloads", "--all", "--wait=false")
		f.Apply(ownManifest("MemberCluster", "name: scattered", "syncMode: Pull, estimatorAddress: '"+address+"'"))
		f.restartWith(slices.Concat(estimator.ManagerFlags(), []string{"--scheduler-estimator-timeout=1h"}, flags)...)
		submitted++
		name = fmt.Sprint("w", submitted)
		f.Apply(placed(name, "best", 1, "2"))
		return name
	}
	const on = "--enable-scheduler-estimator"
	for _, test := range []struct {
		flag, address, name, want string
	}{
		{on + "=false", direct, usualName, "scattered"},
		{on, direct, usualName, "whole"},
		{"--scheduler-estimator-port=" + estimator.Port, "127.0.0.1", usualName, "whole"},
		{"--scheduler-estimator-service-prefix=fit", direct, "fit-scattered", "whole"},
		{"--scheduler-estimator-timeout=1m", late, usualName, "whole"},
		{"--scheduler-estimator-timeout=50ms", silent, usualName, "scattered"},
		{"--disable-scheduler-estimator-in-pull-mode", direct, usualName, "scattered"},
	} {
		t.Log(test.flag)
		require.NoError(t, estimator.Rename(test.name))
		askedWhole.Store(0)
		f.Await("placement/"+submit(test.address, on, test.flag), shares, test.want+"=1 ")
	}
	require.Eventually(t, func() bool { return askedWhole.Load() > 0 }, patience, poll, "a push member's estimator is asked all the same")

	t.Log("Local work is admitted while a placement waits for an estimator.")
	askedSilent.Store(0)
	waiting := submit(silent, on)
	require.Eventually(t, func() bool { return askedSilent.Load() > 0 }, patience, poll)
	f.Apply(manifest("ClusterQueue", "name: here", "namespaceSelector: {}, "+cpuQuota("1")), manifest("LocalQueue", "name: here", "clusterQueue: here"),
		manifest("Workload", "name: local", "queueName: here, podSets: ["+podSet("", "1")+"]"))
	f.awaitAdmitted("local")
	t.Log("So is work placed that the estimator has no say in, however many wait for it.")
	var others []string
	for i := range 20 {
		others = append(others, placed(fmt.Sprint("behind-", i), "best", 1, "2"))
	}
	f.Apply(append(others, policyFor("near", "clusterAffinity: {clusterNames: [whole]}"), placed("apart", "near", 1, "1"))...)
	f.Await("placement/apart", shares, "whole=1 ")
	require.Contains(t, f.Refused("", "get", "placement/"+waiting), "NotFound")
}

func TestPullMemberIsReadyWhileItsHeartbeatChanges(t *testing.T) {
	t.Parallel()
	s := serve(t, "--cluster-monitor-grace-period=1h")
	const ready = `{.status.conditions[?(@.type=="Ready")].message}`
	beat := func(second int) {
		// The agent's clock may be anywhere.
		s.Kubectl("patch", "membercluster/far", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status":{"lastHeartbeatTime":"1999-01-01T00:00:%02d.000000Z"}}`, second))
	}
	s.Apply(ownManifest("MemberCluster", "name: far", "syncMode: Pull"), ownManifest("MemberCluster", "name: unreachable", ""))
	s.Await("membercluster/unreachable", readyReason, "NoMultiKueueCluster")
	s.Await("membercluster/far", ready, "No agent has reported yet")
	beat(1)
	s.Await("membercluster/far", ready, "The agent reports")
	s.crash("--cluster-monitor-grace-period=50ms")
	s.Await("membercluster/far", ready, "The agent has stopped reporting")

	// The condition's generation shows that the new term has looked at it.
	s.crash("--cluster-monitor-grace-period=1h")
	s.Apply(ownManifest("MemberCluster", "name: far", "syncMode: Pull, region: north"))
	s.Await("membercluster/far", "{.status.conditions[0].observedGeneration} "+ready, "2 The agent has stopped reporting")
	beat(2)
	s.Await("membercluster/far", ready, "The agent reports")
}
