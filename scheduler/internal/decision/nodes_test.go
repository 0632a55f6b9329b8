package decision_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/plugin"
)

func newNode(name, pool string, allocatable corev1.ResourceList) *corev1.Node {
	allocatable[corev1.ResourcePods] = resource.MustParse("110")
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}, Status: corev1.NodeStatus{Allocatable: allocatable}}
}

// newPod is nobody's if the Workload's name is empty.
func newPod(name, node, workload string, containers []corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{kueue.WorkloadAnnotation: workload}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: containers},
	}
}

func controlledBy(uid string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Controller: new(true), UID: types.UID(uid)}}
}

// thermostat is a NodeFilter that lets two pods on a node that it has heard to be cool, and none on others.
type thermostat struct {
	plugin.Handle
	isCool map[string]bool
}

func (t *thermostat) FilterNode(_ *corev1.Pod, count int32, node plugin.Node) plugin.NodeVerdict {
	switch pods := node.Requested(corev1.ResourcePods); {
	case !t.isCool[node.Object().Name]:
		return plugin.NodeVerdict{Code: plugin.Unresolvable, Reasons: []string{"node(s) were too hot"}}
	case pods.Value()+int64(count) > 2:
		return plugin.NodeVerdict{Code: plugin.DoesNotFit}
	}
	return plugin.NodeVerdict{}
}

func (s *scenario) cool(node string) {
	if s.thermostat == nil {
		s.thermostat = &thermostat{isCool: map[string]bool{}}
		s.plugins = append(s.plugins, plugin.Registration{Name: "Thermostat", New: func(handle plugin.Handle) (plugin.Plugin, error) {
			s.thermostat.Handle = handle
			return s.thermostat, nil
		}})
		s.restart()
	}
	s.thermostat.isCool[node] = true
	s.thermostat.Wake()
}

func (w *world) evict(pod *corev1.Pod) {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp = new(metav1.NewTime(w.now))
	w.write(pod)
}

// changeCluster has the scenarios' changes for node fit.
func (s *scenario) changeCluster(words []string, spec string) {
	switch words[0] {
	case "fit":
		flavor := get[*kueue.ResourceFlavor](s.stored, "", words[1]).DeepCopy()
		metav1.SetMetaDataAnnotation(&flavor.ObjectMeta, v1alpha1.NodeFitAnnotation, words[2])
		s.write(flavor)
	case "node":
		node := newNode(words[1], words[2], s.containers(words[3])[0].Resources.Requests)
		s.parse(spec, &node.Labels)
		s.put(node)
	case "pod":
		pod := newPod(words[1], words[2], append(words, "")[4], s.containers(words[3]))
		if owner, isOwned := strings.CutPrefix(pod.Annotations[kueue.WorkloadAnnotation], "@"); isOwned {
			pod.Annotations, pod.OwnerReferences = nil, controlledBy(owner)
		}
		s.parse(spec, &pod.Spec)
		s.put(pod)
	case "own":
		wl := get[*kueue.Workload](s.stored, namespace, words[1]).DeepCopy()
		wl.OwnerReferences = controlledBy(words[2])
		s.write(wl)
	case "cool":
		s.cool(words[1])
	case "evict":
		s.evict(get[*corev1.Pod](s.stored, namespace, words[1]))
	case "apply":
		text, err := yaml.YAMLToJSON([]byte(spec))
		require.NoError(s, err)
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil)
		require.NoError(s, err)
		s.put(object.(client.Object))
	case "await", "synced":
		s.state.AwaitNodes(words[0] == "await")
	default:
		s.Fatal("unknown change ", words)
	}
}

// busyCluster has nodes of 64 CPUs that run 20 Pods of 3 CPUs each. Only the last fifth of them have a GPU.
func busyCluster(b *testing.B, nodes int, queue string) *scenario {
	s := &scenario{TB: b, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	s.change([]string{"fit", "f", "true"}, "")
	s.change([]string{"queue", "q", "f:cpu=1M,example.com/gpu=1M"}, queue)
	s.settle()
	containers := s.containers("cpu=3,memory=8Gi")
	for i := range nodes {
		node := newNode(nodeName(i), "f", s.containers(fmt.Sprint("cpu=64,memory=256Gi,example.com/gpu=", i*5/nodes/4))[0].Resources.Requests)
		s.state.Put(node)
		for j := range 20 {
			s.state.PutPod(decision.SlimPod(servicePod(i*20+j, node.Name, containers)))
		}
	}
	s.settle()
	return s
}

func nodeName(i int) string { return fmt.Sprintf("ip-10-0-%05d.ec2.internal", i) }

// servicePod is one of ten of a ReplicaSet. Like a decoded Pod, it shares no string with another.
func servicePod(i int, node string, containers []corev1.Container) *corev1.Pod {
	pod := newPod(fmt.Sprintf("service-%05d-7c5ddbdf54-%05d", i/10, i%10), strings.Clone(node), "", containers)
	pod.Namespace = fmt.Sprint("team-", i/1000)
	pod.OwnerReferences = controlledBy(fmt.Sprintf("%036d", i/10))
	return pod
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkNodeFit times all that the loop does for a change. Each Workload has a pod for every node with a GPU, so
// that all nodes are looked at. The heap is that of the State.
func BenchmarkNodeFit(b *testing.B) {
	const mayPreempt = "{preemption: {withinClusterQueue: LowerPriority}}"
	for _, nodes := range []int{500, 5000} {
		name, pods := fmt.Sprint("nodes=", nodes), nodes/5
		submit := func(s *scenario, name string, count int) {
			s.change([]string{"submit", name, "q", fmt.Sprint(count, "xcpu=1,example.com/gpu=1")}, "")
		}
		// The time includes taking the room when the admission is stored, and giving it back.
		b.Run(name+"/admit", func(b *testing.B) {
			before := liveHeap()
			s := busyCluster(b, nodes, "")
			heap := liveHeap() - before
			for b.Loop() {
				submit(s, "w", pods)
				require.Contains(b, s.settle(), "w admitted")
				s.change([]string{"delete", "Workload", "w"}, "")
				s.settle()
			}
			b.ReportMetric(heap/(1<<20), "heap-MiB")
		})
		b.Run(name+"/refuse", func(b *testing.B) {
			s := busyCluster(b, nodes, "")
			for b.Loop() {
				submit(s, "w", pods+1)
				require.Contains(b, s.settle(), "Insufficient example.com/gpu")
				s.change([]string{"delete", "Workload", "w"}, "")
				s.settle()
			}
		})
		// A Pod goes and comes, which is two events, on a node that has room for a part of 100 waiting Workloads.
		for _, queue := range [][2]string{{"events", ""}, {"events-preempting", mayPreempt}} {
			b.Run(name+"/"+queue[0], func(b *testing.B) {
				s := busyCluster(b, nodes, queue[1])
				submit(s, "low", 1)
				s.settle()
				s.state.PutPod(decision.SlimPod(newPod("foreign", nodeName(nodes-2), "", s.containers("example.com/gpu=1"))))
				for i := range 100 {
					s.change([]string{"submit", fmt.Sprint("w", i), "q", "priority=1", fmt.Sprint(pods, "xcpu=1,example.com/gpu=1")}, "")
				}
				require.NotContains(b, s.settle(), "preempted")
				s.state.TakeChanged()
				pod := servicePod(nodes*20-1, nodeName(nodes-1), s.containers("cpu=3,memory=8Gi"))
				for b.Loop() {
					for _, deleted := range []bool{true, false} {
						s.tell(client.Write{Object: pod, Deleted: deleted})
						if s.state.Decide(s.now); s.state.TakeChanged().Tried {
							b.Fatal("a Workload was woken in vain")
						}
					}
				}
			})
		}
		// One victim is found among as many Workloads as there are GPUs.
		b.Run(name+"/preempt", func(b *testing.B) {
			s := busyCluster(b, nodes, mayPreempt)
			for i := range pods {
				submit(s, fmt.Sprint("w", i), 1)
			}
			s.settle()
			for b.Loop() {
				s.change([]string{"submit", "urgent", "q", "priority=1", "1xcpu=1,example.com/gpu=1"}, "")
				require.Contains(b, s.settle(), "Pending the preemption of 1 workload(s)")
				s.change([]string{"delete", "Workload", "urgent"}, "")
				s.settle()
			}
		})
	}
}
