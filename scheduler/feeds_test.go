package scheduler

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/scheduler/internal/decision"
)

// feedBed is a scheduler that is not run, with the feeds of Nodes and Pods. The test plays their reflectors.
type feedBed struct {
	*Scheduler
	nodes, pods *feed
}

func newFeedBed(t testing.TB) feedBed {
	settings := config.Default()
	settings.NodeFit.ByDefault = true
	s := &Scheduler{inbox: newMailbox[func()](), state: decision.NewState(settings)}
	require.NoError(t, s.addPlugins(Config{Plugins: []string{"NodeResourcesFit"}}))
	feedOf := func(example client.Object) *feed {
		return &feed{state: s.state, inbox: s.inbox, example: example, known: sets.New[types.NamespacedName]()}
	}
	return feedBed{s, feedOf(new(corev1.Node)), feedOf(new(corev1.Pod))}
}

func (b feedBed) decide() []*decision.Write {
	for _, step := range b.inbox.take() {
		step()
	}
	return b.state.Decide(time.Now())
}

func hostNode(i int, cpu string) *corev1.Node {
	name := fmt.Sprintf("ip-10-0-%05d.ec2.internal", i)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse(cpu), "pods": resource.MustParse("110")}},
	}
}

func hostPod(i, node int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: fmt.Sprint("team-", i/1000), Name: fmt.Sprintf("service-%05d-7c5ddbdf54-%05d", i/10, i%10),
			OwnerReferences: []metav1.OwnerReference{{Controller: new(true), UID: types.UID(fmt.Sprintf("%036d", i/10))}},
		},
		Spec: corev1.PodSpec{NodeName: fmt.Sprintf("ip-10-0-%05d.ec2.internal", node), Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("8Gi")}},
		}}},
	}
}

func TestARelistEndsWhatAWatchHasMissed(t *testing.T) {
	b := newFeedBed(t)
	for object, text := range map[client.Object]string{
		new(corev1.Namespace):     "{metadata: {name: ns}}",
		new(kueue.ResourceFlavor): "{metadata: {name: f}}",
		new(kueue.ClusterQueue): `{metadata: {name: q}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 9}]}]}]}}`,
		new(kueue.LocalQueue): "{metadata: {name: q, namespace: ns}, spec: {clusterQueue: q}}",
		new(kueue.Workload): `{metadata: {name: w, namespace: ns}, spec: {queueName: q,
 podSets: [{name: main, count: 1, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}]}}`,
	} {
		require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
		b.state.Put(object)
	}
	require.NoError(t, b.nodes.Replace([]any{hostNode(0, "1"), hostNode(1, "1")}, ""))
	require.NoError(t, b.pods.Replace([]any{hostPod(0, 0), hostPod(1, 1)}, ""))
	require.Empty(t, b.decide())

	require.NoError(t, b.nodes.Replace([]any{hostNode(0, "1")}, ""))
	require.NoError(t, b.pods.Replace([]any{hostPod(0, 0)}, ""))
	require.Empty(t, b.decide(), "the free node is gone")

	require.NoError(t, b.pods.Replace(nil, ""))
	require.Len(t, b.decide(), 1)
}

// BenchmarkFeeds times the first list of a cluster's Pods, and reports all that the scheduler keeps of them and their Nodes.
func BenchmarkFeeds(b *testing.B) {
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("pods=", 20*nodes), func(b *testing.B) {
			var bed feedBed
			before := liveHeap()
			for b.Loop() {
				bed = newFeedBed(b)
				var pods []any
				for i := range nodes {
					require.NoError(b, bed.nodes.Add(hostNode(i, "64")))
					for j := range 20 {
						pods = append(pods, itemOf(hostPod(20*i+j, i)))
					}
				}
				require.NoError(b, bed.pods.Replace(pods, ""))
				bed.decide()
			}
			b.ReportMetric((liveHeap()-before)/(1<<20), "heap-MiB")
			runtime.KeepAlive(bed)
		})
	}
}
