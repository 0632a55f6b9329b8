package placement

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/placement/pipeline"
)

const lostTimeout = 15 * time.Minute

func start() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

// drafted has a share of one pod on each cluster, in the state that follows its name.
func drafted(t *testing.T, kind v1alpha1.PlacementType, shares ...string) *draft {
	w := new(kueue.Workload)
	require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "spec: {podSets: [{count: %d, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}]}", len(shares)), w))
	p := &v1alpha1.Placement{Spec: v1alpha1.PlacementSpec{Type: kind, Replicas: int32(len(shares))}}
	for i, share := range shares {
		cluster, state, _ := strings.Cut(share, " ")
		p.Spec.LastShareID++
		p.Spec.Shares = append(p.Spec.Shares, v1alpha1.Share{ID: p.Spec.LastShareID, Cluster: cluster, Replicas: 1, FirstReplica: int32(i)})
		p.Status.Shares = append(p.Status.Shares, v1alpha1.ShareStatus{ID: p.Spec.LastShareID, State: v1alpha1.ShareState(state), LastTransitionTime: metav1.NewTime(start())})
	}
	return newDraft(p, w, start())
}

func silentSinceStart(cluster string) time.Time {
	if strings.HasPrefix(cluster, "silent") {
		return start()
	}
	return time.Time{}
}

func TestOnlyLostAndRefusedSharesAreDropped(t *testing.T) {
	d := drafted(t, v1alpha1.PlacementDivided, "well Running", "silent Running", "silent-done Succeeded", "silent-failed Failed", "unwilling Refused")
	at := func(after time.Duration) *pipeline.Request {
		d = newDraft(d.Placement, d.w, start().Add(after))
		d.dropLost(silentSinceStart, lostTimeout)
		return d.requestUnder(new(v1alpha1.PlacementPolicy), lostTimeout)
	}
	require.Len(t, at(0).Held, 5)
	require.Equal(t, start().Add(refusalDelay), d.again)
	require.False(t, d.needsClusters())

	require.Equal(t, []string{"unwilling"}, at(refusalDelay).Evicting)
	require.Equal(t, start().Add(refusalDelay+maxBarTime), d.again)
	require.True(t, d.needsClusters())

	early := at(lostTimeout - time.Nanosecond)
	require.Len(t, early.Held, 4)
	require.Empty(t, early.Evicting)
	require.Equal(t, start().Add(lostTimeout), d.again)

	due := at(lostTimeout)
	require.Equal(t, pipeline.Assignment{"well": 1, "silent-done": 1, "silent-failed": 1}, due.Held)
	require.Equal(t, []string{"silent"}, due.Evicting)
	require.Equal(t, v1alpha1.EvictionClusterLost, d.evicted[0].Reason)
}

func TestOnlyDuplicatedWorkThatRunsGoesOnWithoutAReplacement(t *testing.T) {
	for _, test := range []struct {
		shares   string
		admitted metav1.ConditionStatus
		reason   string
		left     int
	}{
		{"well Running,silent Running", metav1.ConditionTrue, v1alpha1.ReasonSuccess, 1},
		{"silent Running", metav1.ConditionTrue, v1alpha1.ReasonNoClusterFit, 0},
		{"well Admitted,unwilling Refused", metav1.ConditionFalse, v1alpha1.ReasonNoClusterFit, 0},
	} {
		d := drafted(t, v1alpha1.PlacementDuplicated, strings.Split(test.shares, ",")...)
		d.now, d.w.Status.Conditions = start().Add(lostTimeout), []metav1.Condition{{Type: kueue.WorkloadAdmitted, Status: test.admitted}}
		d.dropLost(silentSinceStart, lostTimeout)
		require.True(t, d.needsClusters())
		d.conclude(nil, &pipeline.Refusal{Reason: v1alpha1.ReasonNoClusterFit}, false)
		require.Equal(t, test.reason, d.scheduled.Reason, test.shares)
		require.Len(t, d.Spec.Shares, test.left, test.shares)
	}
}

func TestSharesAreAddedOnlyToAPlacementThatMatches(t *testing.T) {
	d, policy := drafted(t, v1alpha1.PlacementDivided, "a Running", "b Running"), new(v1alpha1.PlacementPolicy)
	require.Contains(t, d.obstacle(nil), "is gone or no longer Divided")
	require.Contains(t, d.obstacle(policy), "is gone or no longer Divided")
	policy.Spec.ReplicaScheduling = new(v1alpha1.ReplicaScheduling)
	require.Empty(t, d.obstacle(policy))
	d.w.Spec.PodSets[0].Count = 12
	require.Equal(t, "The Placement's spec.replicas is 2, and the Workload has 12 pods.", d.obstacle(policy))
}

func TestNextReservationRemembersTheLast(t *testing.T) {
	d := drafted(t, v1alpha1.PlacementDivided, "well Running", "unwilling Refused", "silent Running")
	d.w.Status.SchedulingStats = &kueue.SchedulingStats{Evictions: []kueue.WorkloadSchedulingStatsEviction{{Count: 2}}}
	policy := new(v1alpha1.PlacementPolicy)
	for range 2 {
		d.retire(func(cluster string) bool { return !silentSinceStart(cluster).IsZero() })
		d.begin(policy)
	}
	r := d.requestUnder(policy, lostTimeout)
	require.Empty(t, r.Held)
	require.Equal(t, []string{"silent", "unwilling", "well"}, r.Previous)
	require.Equal(t, []string{"unwilling", "silent"}, r.Evicting)
	d.conclude(pipeline.Assignment{"well": 3}, nil, false)
	require.Equal(t, []v1alpha1.Share{{ID: 4, Cluster: "well", Replicas: 3}}, d.Spec.Shares)
	require.EqualValues(t, 2, d.Spec.Attempt)
}

func TestRoomIsPromisedUntilAReportShowsIt(t *testing.T) {
	all, key := newPromises(), client.KeyFor[*kueue.Workload]("", "w")
	set := func(shares ...string) (startedOn []string, freed bool) {
		return all.set(key, drafted(t, v1alpha1.PlacementDivided, shares...).promises(func(cluster string) bool { return cluster == "quota" }))
	}
	cpus := func() (cells []string) {
		for _, cluster := range []string{"nodes", "quota"} {
			cells = append(cells, all.total[cluster][corev1.ResourceCPU].Text(corev1.ResourceCPU))
		}
		return cells
	}
	for range 2 {
		set("nodes Pending", "nodes Pending", "quota Pending")
	}
	require.False(t, all.settle("nodes", start().Add(time.Hour)))
	require.Equal(t, []string{"2", "1"}, cpus())

	startedOn, freed := set("nodes Admitted", "nodes Running", "quota Admitted")
	require.Equal(t, []string{"nodes", "quota"}, startedOn)
	require.False(t, freed)
	require.False(t, all.settle("nodes", start()), "a report from before the pods can be there")
	require.Equal(t, []string{"2", "1"}, cpus())

	require.True(t, all.settle("nodes", start().Add(showTime)))
	set("nodes Admitted", "nodes Running", "quota Admitted")
	require.Equal(t, []string{"1", "1"}, cpus())

	_, freed = all.set(key, nil)
	require.True(t, freed)
	require.True(t, all.settle("quota", start().Add(showTime)))
	require.Equal(t, []string{"0", "0"}, cpus())
	require.Empty(t, all.open)
}
