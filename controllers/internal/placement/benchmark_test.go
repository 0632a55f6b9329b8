package placement

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/placement/pipeline"
)

// stillFeed has objects that never change.
type stillFeed struct {
	client.Feed
	objects []client.Object
}

func (f stillFeed) Snapshot(context.Context) ([]client.Object, int64, error) {
	return f.objects, 1, nil
}

func parse[T any](b *testing.B, text string, args ...any) *T {
	value := new(T)
	require.NoError(b, yaml.UnmarshalStrict(fmt.Appendf(nil, "{"+text+"}", args...), value))
	return value
}

// BenchmarkPlace times all of a placement over 1,000 clusters but its write: from the cache to the shares.
func BenchmarkPlace(b *testing.B) {
	objects := []client.Object{parse[kueue.AdmissionCheck](b, "metadata: {name: all}, spec: {controllerName: %s}", kueue.MultiKueueControllerName)}
	for i := range 1000 {
		m := parse[v1alpha1.MemberCluster](b, `metadata: {name: c%d, labels: {tier: edge}}, spec: {syncMode: Pull, region: r%d, taints: [{key: spot, effect: NoSchedule}]},
			status: {apiEnablements: [{groupVersion: kueue.x-k8s.io/v1beta2, kinds: [Workload]}], resourceSummary: {allocatable: {cpu: %d, memory: 512Gi, pods: 1100}}}`,
			i, i%40, i*7919%200)
		m.Status.LastHeartbeatTime = new(metav1.NowMicro())
		objects = append(objects, m)
	}
	cache, err := client.NewCache(b.Context(), stillFeed{objects: objects})
	require.NoError(b, err)
	settings, _, err := config.Options{}.Load()
	require.NoError(b, err)
	queue := reconcile.NewQueue(config.DefaultRateLimiter())
	defer queue.ShutDown()
	c := newController(reconcile.Env{Settings: settings, Cache: cache, Members: new(multikueue.Connections), Placement: config.DefaultPlacement()}, queue)
	c.pipeline = pipeline.Plugins()
	for _, m := range client.List[*v1alpha1.MemberCluster](cache, "") {
		c.followAgent(c.member(m.Name), m)
	}

	const byRoom = "replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}"
	for _, test := range []struct {
		name, policy string
		pods         int
	}{
		{"single", "", 100},
		{"duplicated", "replicaScheduling: {replicaSchedulingType: Duplicated}", 100},
		{"by-room", byRoom, 10000},
		{"aggregated", "replicaScheduling: {replicaDivisionPreference: Aggregated}", 10000},
		{"spread", byRoom + ", spreadConstraints: [{spreadByField: region, minGroups: 2, maxGroups: 10}, {maxGroups: 100}]", 10000},
	} {
		b.Run(test.name, func(b *testing.B) {
			policy := parse[v1alpha1.PlacementPolicy](b,
				"spec: {clusterAffinity: {labelSelector: {matchLabels: {tier: edge}}}, clusterTolerations: [{key: spot, operator: Exists}], %s}", test.policy)
			w := parse[kueue.Workload](b, `spec: {podSets: [{count: %d, template: {spec: {containers: [{resources: {requests: {cpu: 1, memory: 1Gi}}}]}}}]},
				status: {admissionChecks: [{name: all}]}`, test.pods)
			for b.Loop() {
				check, _ := multikueue.CheckOf(cache, w)
				d := newDraft(nil, w, time.Now())
				d.begin(policy)
				require.True(b, c.decide(b.Context(), workloadKey(w), d, policy, check.Clusters) && placement.Complete(d.Placement))
				b.StopTimer()
				c.forget(workloadKey(w))
				b.StartTimer()
			}
		})
	}
}
