package attached

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
)

// replicaAddresses share one port, as pods do.
var replicaAddresses = [2]string{"127.0.0.2", "127.0.0.3"}

// balancer stands in for a Service: it gives each connection to the next replica that takes it.
type balancer struct {
	net.Listener
	// received counts the bytes that each replica was sent.
	received [2]atomic.Int64
}

func (c *cluster) balance() *balancer {
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", fmt.Sprint("127.0.0.1:", c.port))
	require.NoError(c.t, err)
	b := &balancer{Listener: listener}
	pass := func(client net.Conn, turn int) {
		defer client.Close()
		for _, i := range []int{turn % 2, (turn + 1) % 2} {
			if server, err := new(net.Dialer).DialContext(c.t.Context(), "tcp", fmt.Sprint(replicaAddresses[i], ":", c.port)); err == nil {
				// Either side may end the connection at any time.
				go func() {
					defer server.Close()
					_, _ = io.Copy(io.MultiWriter(server, counter{&b.received[i]}), client)
				}()
				_, _ = io.Copy(client, server)
				return
			}
		}
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go pass(client, turn)
		}
	}()
	return b
}

type counter struct{ *atomic.Int64 }

func (c counter) Write(data []byte) (int, error) {
	c.Add(int64(len(data)))
	return len(data), nil
}

// TestReplicasOnAHost moves a Sluice with running Jobs to two replicas on etcd, fails their leader, and moves it back.
func TestReplicasOnAHost(t *testing.T) {
	t.Parallel()
	h := ownHost(t)
	// With HTTP/2 the host would send all its reviews over one connection, and so to one replica.
	h.apiserverEnvironment = []string{"DISABLE_HTTP2=1"}
	require.NoError(t, h.startWithSluice(t.Context()))
	c := connect(t, h, h.plane.Kubeconfig)
	etcd, err := lab.StartEtcd(t.Context(), h.etcdProgram(), t.TempDir(), 1, "--unsafe-no-fsync")
	require.NoError(t, err)
	t.Cleanup(etcd.Stop)
	copyTo := func(target string) {
		// A replica that was killed counts as running for some seconds.
		c.eventually(func(t *assert.CollectT) {
			_, stderr, err := c.cli("", "db", "copy", "--to", target, "--data-dir", filepath.Join(h.dir, "data"), "--etcd-servers", etcd.Servers())
			assert.NoError(t, err, stderr)
		})
	}

	ledger := c.keepJobLedger()
	c.jobQueue("main", 2, "")
	first := c.submitJob("first")
	pod := c.awaitJobPod("first")
	admitted := c.awaitJobWorkload(first, hasCondition(kueue.WorkloadAdmitted))
	require.NoError(t, c.sluice.Signal(syscall.SIGTERM))
	copyTo("etcd")

	service := c.balance()
	defer service.Close()
	var replicas [2]*lab.Process
	launch := func(i int, flags ...string) {
		started, err := h.plane.LaunchSluice(t.Context(), sluiceBinary, c.port, append([]string{
			"--bind-address", replicaAddresses[i], "--data-dir", filepath.Join(h.dir, fmt.Sprint("replica-", i)),
			"--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=30m", "--leader-elect-retry-period=200ms",
		}, flags...)...)
		require.NoError(t, err)
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(started.Output())
			}
		})
		replicas[i] = started
		c.eventually(func(t *assert.CollectT) { assert.Contains(t, started.Output(), "export KUBECONFIG=") })
	}
	awaitLead := func(i int) {
		c.eventually(func(t *assert.CollectT) { assert.True(t, replicas[i].Leads()) })
		require.NoError(t, h.plane.AwaitSluice(t.Context(), replicas[i]))
	}
	// The second rotates the authority once it leads, and can be cut off from etcd.
	relay, err := lab.StartRelay(t.Context())
	require.NoError(t, err)
	launch(0, "--etcd-servers", etcd.Servers())
	launch(1, "--etcd-servers", "http://"+relay.To(strings.TrimPrefix(etcd.Servers(), "http://")), "--ca-rotation-period=40s", "--leader-elect-renew-deadline=15s")
	awaitLead(0)
	lease, err := c.kube.CoordinationV1().Leases("sluice-system").Get(t.Context(), "sluice", metav1.GetOptions{})
	require.NoError(t, err)
	require.Contains(t, replicas[0].Output(), fmt.Sprintf(`"Leading" replica=%q`, *lease.Spec.HolderIdentity))

	t.Log("the webhook is spread over both")
	team := c.team("spread", 5, "pods=60")
	before := [2]int64{service.received[0].Load(), service.received[1].Load()}
	require.Equal(t, map[int32]int{http.StatusCreated: 60, http.StatusForbidden: 40}, createAtOnce(team, "p", 100, func() {}))
	require.Equal(t, 60, countPods(team))
	for i := range replicas {
		share := service.received[i].Load() - before[i]
		t.Logf("replica %d was sent %d bytes", i, share)
		require.Greater(t, share, int64(8<<10), "a review has about 2 KiB")
	}

	t.Log("the leader goes in the middle of a rush")
	team = c.team("handover", 5, "pods=60")
	var created atomic.Int32
	createAtOnce(team, "before", 25, func() {
		if created.Add(1) == 10 {
			assert.NoError(t, replicas[0].Signal(syscall.SIGTERM))
		}
	})
	awaitLead(1)
	createAtOnce(team, "after", 100, func() {})
	// A review whose answer was lost keeps its charge for a while. There were 25 at a time.
	require.LessOrEqual(t, countPods(team), 60)
	require.GreaterOrEqual(t, countPods(team), 60-25)

	t.Log("a follower takes up a new authority")
	launch(0, "--etcd-servers", etcd.Servers())
	c.eventually(func(t *assert.CollectT) {
		assert.Contains(t, replicas[0].Output(), "Rotated the certificate authority")
	})

	t.Log("a leader that reaches only the host gives way")
	relay.Set(lab.Cut)
	c.eventually(func(t *assert.CollectT) { assert.True(t, replicas[0].Leads()) })
	relay.Set(lab.Up)
	c.eventually(func(t *assert.CollectT) { assert.Greater(t, strings.Count(replicas[1].Output(), `"Following"`), 1) })
	awaitLead(0)
	c.submitJob("second")
	c.awaitJobPod("second")
	third := c.submitJob("third")
	c.awaitJobWorkload(third, lacksQuota)

	t.Log("and back")
	require.NoError(t, replicas[1].Signal(syscall.SIGTERM))
	require.NoError(t, replicas[0].Signal(syscall.SIGTERM))
	require.NoError(t, service.Close())
	require.NoError(t, os.Remove(filepath.Join(h.dir, "data", "sluice.db")))
	copyTo("bbolt")
	c.startFully()
	moved := c.awaitJobWorkload(first, hasCondition(kueue.WorkloadAdmitted))
	admitted.ResourceVersion = moved.ResourceVersion
	require.Equal(t, admitted, moved)
	require.Equal(t, pod.UID, c.awaitJobPod("first").UID)
	c.exitPod(pod.Name, 0)
	c.awaitJobPod("third")
	c.eventually(func(t *assert.CollectT) {
		ledger.lock.Lock()
		defer ledger.lock.Unlock()
		assert.Equal(t, []string{"first", "second", "third"}, slices.Clone(ledger.started))
		assert.Empty(t, ledger.stopped)
	})
}
