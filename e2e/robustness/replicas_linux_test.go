package robustness

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/traffic"
)

const etcdBinary = "../../bin/kubernetes/etcd"

var (
	outages = flag.Int("outages", 0, "how many rounds TestFaultsOfReplicas has; by default it only kills a member of etcd, and the leader with another")
	timed   = flag.Bool("timed", false, "run TestFailoverTimes, which needs an idle machine")
)

// quickElection lets a test see many failovers. On a busy machine some come unasked, which no test may mind.
var quickElection = []string{"--leader-elect-lease-duration=3s", "--leader-elect-renew-deadline=2500ms", "--leader-elect-retry-period=200ms"}

// replicas is one Sluice on etcd. Each keeps its port, so that its clients outlast a restart.
type replicas struct {
	t    *testing.T
	etcd *lab.Etcd
	all  []*server
}

func startReplicas(t *testing.T, binary string, count, members int, flags ...string) *replicas {
	etcd, err := lab.StartEtcd(t.Context(), etcdBinary, t.TempDir(), members)
	require.NoError(t, err)
	t.Cleanup(etcd.Stop)
	ports, err := lab.FreePorts(t.Context(), count)
	require.NoError(t, err)
	r := &replicas{t: t, etcd: etcd}
	for _, port := range ports {
		s := newServer(t, append([]string{"--etcd-servers", etcd.Servers(), "--secure-port", fmt.Sprint(port)}, flags...)...)
		s.binary = binary
		s.start()
		r.all = append(r.all, s)
	}
	require.NoError(t, traffic.Prepare(t.Context(), r.all[0].Client))
	return r
}

func (r *replicas) servers() (servers traffic.Servers) {
	for _, s := range r.all {
		servers = append(servers, s.Client)
	}
	return servers
}

// roles waits until just one leads, and returns it with one that does not.
func (r *replicas) roles() (leader, follower *server) {
	var processes []*lab.Process
	for _, s := range r.all {
		processes = append(processes, s.Process)
	}
	i, err := lab.AwaitLeader(r.t.Context(), processes...)
	require.NoError(r.t, err)
	return r.all[i], r.all[(i+1)%len(r.all)]
}

// startRound tries again because its first lists may meet the end of an outage.
func (r *replicas) startRound(seed uint64) (round *traffic.Round) {
	r.all[0].await("the traffic to start", poll, func() bool {
		var err error
		round, err = traffic.Start(r.t.Context(), r.servers(), seed)
		return err == nil
	})
	return round
}

// finishRound waits until each replica takes writes, and then checks the round's history.
func (r *replicas) finishRound(round *traffic.Round, what string) *traffic.Result {
	round.Stop()
	for _, s := range r.all {
		s.await("a write", poll, func() bool {
			_, err := s.Do(r.t.Context(), http.MethodPatch, "/api/v1/namespaces/traffic", fmt.Sprintf(`{"metadata":{"annotations":{"seen":%q}}}`, time.Now()))
			return err == nil
		})
	}
	result, err := round.Finish(r.t.Context(), r.servers())
	if err == nil {
		err = result.Check()
	}
	if err != nil {
		r.t.Fatalf("seed %d, %s: %v\nThe history is in %s", *seed, what, err, saveHistory(r.t, result))
	}
	return result
}

// replicaFault strikes, and returns once all runs again.
type replicaFault struct {
	name   string
	strike func(r *replicas, random *rand.Rand, goOn func())
}

func replicaFaults() []replicaFault {
	member := func(r *replicas, random *rand.Rand) *lab.Process {
		return r.etcd.Members[random.IntN(len(r.etcd.Members))]
	}
	return []replicaFault{
		{"kill a member", func(r *replicas, random *rand.Rand, goOn func()) {
			member(r, random).Kill()
			goOn()
		}},
		{"kill the leader and a member", func(r *replicas, random *rand.Rand, goOn func()) {
			leader, _ := r.roles()
			leader.Kill()
			member(r, random).Kill()
			goOn()
			require.NoError(r.t, r.etcd.Revive(r.t.Context()))
			leader.start()
		}},
		{"kill two members", func(r *replicas, random *rand.Rand, _ func()) {
			spared := member(r, random)
			for _, m := range r.etcd.Members {
				if m != spared {
					m.Kill()
				}
			}
			time.Sleep(time.Duration(random.Int64N(int64(4 * time.Second))))
		}},
		{"kill all members", func(r *replicas, _ *rand.Rand, _ func()) { r.etcd.Stop() }},
		{"pause a member", func(r *replicas, random *rand.Rand, _ func()) { pause(r.t, member(r, random), 2*traffic.Timeout) }},
		{"pause a replica past a compaction", func(r *replicas, random *rand.Rand, _ func()) {
			pause(r.t, r.all[random.IntN(len(r.all))].Process, 3*replicaCompaction)
		}},
	}
}

const replicaCompaction = 2 * time.Second

func pause(t *testing.T, p *lab.Process, duration time.Duration) {
	require.NoError(t, syscall.Kill(p.PID(), syscall.SIGSTOP))
	time.Sleep(duration)
	require.NoError(t, syscall.Kill(p.PID(), syscall.SIGCONT))
}

// TestFaultsOfReplicas has the traffic and the checkers of TestFaults, on three replicas and three members.
func TestFaultsOfReplicas(t *testing.T) {
	flags := quickElection
	if *outages > 0 {
		flags = append([]string{"--compaction-interval", replicaCompaction.String()}, flags...)
	}
	r, random := startReplicas(t, *binary, 3, 3, flags...), rand.New(rand.NewPCG(*seed, 0))
	all, counts := replicaFaults(), map[string]int{}
	for i := range max(*outages, 2) {
		f, round := all[i%len(all)], r.startRound(random.Uint64())
		goOn := func() {
			for range 10 + random.IntN(20) {
				strike{server: r.all[0], round: round}.awaitPublication()
			}
		}
		goOn()
		f.strike(r, random, goOn)
		require.NoError(t, r.etcd.Revive(t.Context()))
		goOn()
		count(counts, fault{name: f.name, exits: true}, r.finishRound(round, fmt.Sprint("round ", i, ", ", f.name)))
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[name], name)
	}
	require.Positive(t, counts["writes done"])
	// No replica was restarted but those that were killed, and one of them admits.
	line := newLine(r)
	line.submit(r.all[0], "last", 0)
	line.awaitHolder(r.all[0], "last")
}

func TestFailoverTimes(t *testing.T) {
	if !*timed {
		t.Skip("it runs with -timed, as in `make soak`")
	}
	const leaseDuration, retryPeriod = 15 * time.Second, 2 * time.Second
	r := startReplicas(t, *binary, 2, 1)
	line := newLine(r)
	line.submit(r.all[0], "holder", 0)
	line.awaitHolder(r.all[0], "holder")
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGTERM} {
		leader, follower := r.roles()
		name, began := fmt.Sprint("after-", i), time.Now()
		_ = leader.Signal(signal) // How it exits is another test's.
		line.submit(follower, fmt.Sprint("waits-", i), 0)
		// The other queue has room, and this one must have none.
		require.NoError(t, follower.Submit(t.Context(), name, 1, ""))
		require.NoError(t, follower.AwaitAdmission(t.Context(), name))
		took, limit := time.Since(began), map[bool]time.Duration{true: leaseDuration + 5*retryPeriod, false: 3 * retryPeriod}[signal == syscall.SIGKILL]
		t.Logf("%s: the other admits after %s; the limit is %s", signal, took.Round(time.Millisecond), limit)
		require.Less(t, took, limit)
		line.awaitRefusal(follower, fmt.Sprint("waits-", i))
		require.Equal(t, []string{"holder"}, line.holders(follower))
		leader.start()
	}
}
