package robustness

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/traffic"
)

var (
	pauses   = flag.Int("pauses", 2, "how often TestPausedLeader pauses the leader")
	unfenced = flag.Bool("unfenced", false, "run TestPausedLeaderNeedsTheFence, which builds a second binary")
)

const (
	kueuePath     = "/apis/kueue.x-k8s.io/v1beta2"
	lineWorkloads = kueuePath + "/namespaces/line/workloads"
)

// line is a ClusterQueue with room for one Workload, beside the traffic's. Its requests outlast a failover.
type line struct{ t *testing.T }

func newLine(r *replicas) line {
	l, s := line{r.t}, r.all[0]
	l.send(s, http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"line"}}`)
	l.create(s, kueuePath+"/clusterqueues", "ClusterQueue", "line",
		`"namespaceSelector":{},"resourceGroups":[{"coveredResources":["cpu"],"flavors":[{"name":"traffic","resources":[{"name":"cpu","nominalQuota":1}]}]}]`)
	l.create(s, kueuePath+"/namespaces/line/localqueues", "LocalQueue", "line", `"clusterQueue":"line"`)
	return l
}

// send takes a conflict or an absence for the work of an earlier attempt.
func (l line) send(s *server, method, path, body string) (reply []byte) {
	s.await(method+" "+path, poll, func() bool {
		var err error
		reply, err = s.Do(l.t.Context(), method, path, body)
		code := traffic.Code(err)
		require.NotContains(l.t, []int{http.StatusBadRequest, http.StatusUnprocessableEntity}, code, "%v", err)
		return err == nil || method == http.MethodPost && code == http.StatusConflict || method == http.MethodDelete && code == http.StatusNotFound
	})
	return reply
}

func (l line) create(s *server, path, kind, name, spec string) {
	l.send(s, http.MethodPost, path, fmt.Sprintf(`{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":%q,"metadata":{"name":%q},"spec":{%s}}`, kind, name, spec))
}

func (l line) submit(s *server, name string, priority int) {
	l.create(s, lineWorkloads, "Workload", name, fmt.Sprintf(`"queueName":"line","priority":%d,`+
		`"podSets":[{"name":"main","template":{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"1"}}}]}}}]`, priority))
}

func (l line) names(s *server, holds func(kueue.WorkloadStatus) bool) (names []string) {
	var list kueue.WorkloadList
	require.NoError(l.t, json.Unmarshal(l.send(s, http.MethodGet, lineWorkloads, ""), &list))
	for _, w := range list.Items {
		if holds(w.Status) {
			names = append(names, w.Name)
		}
	}
	return names
}

func (l line) holders(s *server) []string {
	return l.names(s, func(status kueue.WorkloadStatus) bool { return status.Admission != nil })
}

func (l line) refused(s *server) []string {
	return l.names(s, func(status kueue.WorkloadStatus) bool {
		return meta.IsStatusConditionFalse(status.Conditions, kueue.WorkloadQuotaReserved)
	})
}

func (l line) awaitHolder(s *server, name string) {
	s.await("the admission of "+name, 5*poll, func() bool { return slices.Contains(l.holders(s), name) })
}

func (l line) awaitRefusal(s *server, name string) {
	s.await("the refusal of "+name, 5*poll, func() bool { return slices.Contains(l.refused(s), name) })
}

// pauseLeaders returns the first round after which two Workloads hold the quota of one, or 0.
//
// While the leader is paused, the quota is freed, and then its successor gives that to a later and more urgent Workload.
// The leader wakes up to the same changes in the same order. So for a moment it sees free quota, and one who waits for it.
func pauseLeaders(t *testing.T, binary string, rounds int) int {
	r := startReplicas(t, binary, 2, 1, quickElection...)
	l := newLine(r)
	l.submit(r.all[0], "first", 0)
	l.awaitHolder(r.all[0], "first")
	for i := 1; i <= rounds; i++ {
		load, patient := r.startRound(*seed+uint64(i)), fmt.Sprint("patient-", i)
		l.submit(r.all[0], patient, 0)
		l.awaitRefusal(r.all[0], patient)
		leader, follower := r.roles()
		holders := l.holders(follower)
		require.Len(t, holders, 1)

		require.NoError(t, syscall.Kill(leader.PID(), syscall.SIGSTOP))
		l.send(follower, http.MethodDelete, lineWorkloads+"/"+holders[0], "")
		// Reading these makes the moment last.
		for _, filler := range "abcd" {
			l.send(follower, http.MethodPatch, "/api/v1/namespaces/line", `{"metadata":{"annotations":{"filler":"`+strings.Repeat(string(filler), 200<<10)+`"}}}`)
		}
		l.submit(follower, fmt.Sprint("urgent-", i), 1)
		follower.await("the other to use the quota", 5*poll, func() bool { return len(l.holders(follower)) > 0 })
		require.NoError(t, syscall.Kill(leader.PID(), syscall.SIGCONT))

		r.roles()
		if len(l.holders(follower)) > 1 {
			load.Stop()
			return i
		}
		r.finishRound(load, fmt.Sprint("round ", i))
		for _, name := range l.names(follower, func(status kueue.WorkloadStatus) bool { return status.Admission == nil }) {
			l.send(follower, http.MethodDelete, lineWorkloads+"/"+name, "")
		}
	}
	return 0
}

func TestPausedLeader(t *testing.T) {
	require.Zero(t, pauseLeaders(t, *binary, *pauses), "the round in which the quota was passed")
}

// TestPausedLeaderNeedsTheFence shows that TestPausedLeader can fail. Its binary lacks only the comparison of the
// epoch in each write: it still has the Lease, and still stops as soon as it hears of a successor.
func TestPausedLeaderNeedsTheFence(t *testing.T) {
	if !*unfenced {
		t.Skip("it runs with -unfenced, as in `make soak`")
	}
	const fence = "write.Guard, _ = "
	path, err := filepath.Abs("../../storage/epoch.go")
	require.NoError(t, err)
	source, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(source), fence)
	dir := t.TempDir()
	mutant, overlay, built := filepath.Join(dir, "epoch.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sluice")
	require.NoError(t, os.WriteFile(mutant, []byte(strings.Replace(string(source), fence, "_, _ = ", 1)), 0o600))
	require.NoError(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, path, mutant), 0o600))
	require.NoError(t, lab.BuildSluice(t.Context(), built, "-overlay", overlay))

	round := pauseLeaders(t, built, 100)
	require.Positive(t, round, "no quota was passed")
	t.Log("without the fence, the quota was passed in round", round)
}
