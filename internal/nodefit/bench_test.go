package nodefit

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const podsPerNode = 20

// busyCluster has nodes with room for four more pods, or for one with a volume. Each of their Pods belongs to a
// Workload of ten, and every fourth has a claim that is bound and attached.
func busyCluster(b *testing.B, nodes int) *scenario {
	s := newScenario(b, nil)
	s.do("class fast d")
	for i := range nodes {
		s.do(fmt.Sprintf("node node-%05d cpu=24 memory=96Gi type=m5.8xlarge pool=x", i))
		s.do(fmt.Sprintf("csinode node-%05d d=6", i))
	}
	for i := range nodes * podsPerNode {
		name, node, claim := fmt.Sprintf("training-job-%07d-x7k2p", i), fmt.Sprintf("node-%05d", i%nodes), ""
		if i/nodes%4 == 0 {
			claim = "claim=" + name
			s.do("pv " + name + " d")
			s.do("claim " + name + " bound {volumeName: " + name + "}")
			s.do("attachment " + name + " " + node + " " + name)
		}
		s.do(fmt.Sprintf("pod %s %s for=job-%06d/0 cpu=1 memory=4Gi %s", name, node, i/10, claim))
	}
	clear(s.objects)
	s.TakeChanges()
	return s
}

func heapSize() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkCluster shows how decisions, events and memory grow with a cluster.
func BenchmarkCluster(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			before := heapSize()
			s := busyCluster(b, nodes)
			size := heapSize() - before
			b.Run("decide", func(b *testing.B) { benchmarkDecisions(b, s, nodes) })
			b.Run("event", func(b *testing.B) { benchmarkEvents(b, s) })
			b.Run("memory", func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(size/(1<<20), "MiB")
				b.ReportMetric(size/float64(nodes*podsPerNode), "B/pod")
			})
		})
	}
}

// benchmarkDecisions places a pod for every fifth node. In the worst case they fit only on the last, or not at all.
func benchmarkDecisions(b *testing.B, s *scenario, nodes int) {
	const spec = "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [x]}]}]}}}}"
	question := func(needs string) []PodSet {
		return s.podSets(strings.Fields(fmt.Sprint(nodes/5, " pool=x memory=4Gi ", needs)), spec)
	}
	b.Run("admit", func(b *testing.B) {
		podSets := question("cpu=1 scratch=fast")
		for b.Loop() {
			placement, refusal := s.Fit(podSets)
			require.Nil(b, refusal)
			s.Reserve(keyOf("new"), podSets, placement)
			s.TakeChanges()
			s.Release(keyOf("new"))
		}
	})
	for _, refused := range [][2]string{{"cpu", "cpu=5"}, {"volumes", "cpu=1 scratch=fast,fast"}} {
		b.Run("refuse-"+refused[0], func(b *testing.B) {
			podSets := question(refused[1])
			for b.Loop() {
				_, refusal := s.Fit(podSets)
				require.Equal(b, nodes, refusal.Nodes)
			}
		})
	}
}

// benchmarkEvents times a change and its undoing, each with the question whether it helps a waiting Workload.
func benchmarkEvents(b *testing.B, s *scenario) {
	_, refusal := s.Fit(s.podSets([]string{"1", "cpu=9"}, ""))
	const name = "training-job-0000007-x7k2p"
	pod := s.pods[keyOf(name)]
	objects := func(kind, name string, lines ...string) (steps []func()) {
		for _, line := range lines {
			words, document := splitLine(line)
			object := s.object(kind, name, words, document)
			object.SetName(name)
			steps = append(steps, func() { s.Set(object) })
		}
		return steps
	}
	for _, event := range []struct {
		name  string
		steps []func()
	}{
		{"pod", []func(){func() { s.DeletePod(pod.NamespacedName) }, func() { s.SetPod(pod) }}},
		{"node", objects("node", "node-00007", "cpu=25", "cpu=24 memory=96Gi pool=x")},
		{"claim", objects("claim", name, "{storageClassName: fast}", "bound {volumeName: "+name+"}")},
	} {
		b.Run(event.name, func(b *testing.B) {
			for b.Loop() {
				for _, step := range event.steps {
					step()
					require.False(b, s.TakeChanges().CouldHelp(refusal, false))
				}
			}
		})
	}
}
