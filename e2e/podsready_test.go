package e2e

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestPodsThatNeverBecomeReadyEndInDeactivation(t *testing.T) {
	t.Parallel()
	const timeout = 4 * time.Second
	s := &server{t: t, dir: t.TempDir()}
	config := s.settingsFlag("waitForPodsReady: {timeout: 4s, blockAdmission: true, requeuingStrategy: {backoffLimitCount: 2, backoffBaseSeconds: 2}}")
	s.start(config)
	s.Apply(flavor("f"), queues(cpuQuota("2")), workload("stuck", "1"), workload("next", "1"))
	stuck, next := jobOwner{s, "stuck"}, jobOwner{s, "next"}
	evictedAfterTimeout := func(admitted time.Time, count int32, backoff time.Duration) (requeueAt time.Time) {
		w, evicted := stuck.await("Evicted", "True PodsReadyTimeout")
		require.GreaterOrEqual(t, evicted.Sub(admitted), timeout)
		require.Equal(t, count, *w.Status.RequeueState.Count)
		require.Equal(t, backoff, w.Status.RequeueState.RequeueAt.Sub(evicted))
		return w.Status.RequeueState.RequeueAt.Time
	}

	_, admitted := stuck.await("Admitted", "True Admitted")
	s.crash(config)
	requeueAt := evictedAfterTimeout(admitted, 1, 2*time.Second)
	stuck.awaitEvent("EvictedDueToPodsReadyTimeout")
	require.Nil(t, next.get().Status.Admission, "it fits, and only blockAdmission holds it")
	stuck.release()
	next.await("Admitted", "True Admitted")
	s.finish("next")

	_, admitted = stuck.await("Admitted", "True Admitted")
	require.False(t, admitted.Before(requeueAt))
	requeueAt = evictedAfterTimeout(admitted, 2, 4*time.Second)
	stuck.releaseTersely()
	s.crash(config)
	_, admitted = stuck.await("Admitted", "True Admitted")
	require.False(t, admitted.Before(requeueAt))

	w, _ := stuck.await("Evicted", "True DeactivatedDueToRequeuingLimitExceeded")
	require.False(t, *w.Spec.Active)
	require.Nil(t, w.Status.RequeueState)
	require.ElementsMatch(t, []kueue.WorkloadSchedulingStatsEviction{
		{Reason: "PodsReadyTimeout", UnderlyingCause: "WaitForStart", Count: 2},
		{Reason: "Deactivated", UnderlyingCause: "RequeuingLimitExceeded", Count: 1},
	}, w.Status.SchedulingStats.Evictions)
	s.Await("cq/q", counts, "0 1 1 1")
	stuck.release()
	s.Await("cq/q", counts, "0 0 0 0")
}

func TestPodsThatBecameReadyDuringAnOutageAreNotEvicted(t *testing.T) {
	t.Parallel()
	// The first term has no timeout, so that however slowly it runs, the deadlines fall in the outage.
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("2")), workload("ready", "1"), workload("stuck", "1"))
	ready, stuck := jobOwner{s, "ready"}, jobOwner{s, "stuck"}
	_, admitted := stuck.await("Admitted", "True Admitted")
	require.Error(t, s.Signal(os.Kill))
	require.Eventually(t, func() bool { return time.Since(admitted) > 2*time.Second }, patience, poll)

	restarted := time.Now()
	s.start(s.settingsFlag("waitForPodsReady: {timeout: 1s}"))
	ready.reportPodsReady()
	// The other Workload shows that the grace has run out.
	_, evicted := stuck.await("Evicted", "True PodsReadyTimeout")
	require.Greater(t, evicted.Sub(restarted), 9*time.Second)
	w, _ := ready.await("Admitted", "True Admitted")
	require.Nil(t, meta.FindStatusCondition(w.Status.Conditions, "Evicted"))
}
