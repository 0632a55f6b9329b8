package decision_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/scheduler/internal/decision"
)

// TestScenarios runs testdata/. Each line of a "do" block is one change, and the block's output is the
// writes that bring the scheduler to rest after all of them. Run it with -rewrite to accept new output.
//
//	flavor NAME [SPEC]              SPEC is YAML on one line, here and below
//	cohort NAME QUOTA... [SPEC]     QUOTA is FLAVOR:RESOURCE=NOMINAL[/BORROWING[/LENDING]][,RESOURCE=...]
//	queue NAME QUOTA... [SPEC]      a ClusterQueue, and a LocalQueue of the same name
//	local NAME SPEC
//	namespace LABELS
//	submit NAME QUEUE [priority=N] SET... [POD]   SET is COUNT[-MIN]xRESOURCE=N[,...][@POOL]
//	edit NAME SPEC | reclaim NAME COUNT | finish NAME | release NAME | delete KIND NAME
//	refuse NAME | lose NAME | time-out NAME       what becomes of that Workload's next write
//	wait | restart
//
// "status NAME" prints a ClusterQueue's report.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scenario{T: t, world: newWorld(config.Default()), faults: map[string]string{}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "status" {
				return s.status(d.CmdArgs[0].Key)
			}
			for line := range strings.Lines(d.Input) {
				words, spec, _ := strings.Cut(line, "{")
				if spec != "" {
					spec = "{" + spec
				}
				s.change(strings.Fields(words), spec)
			}
			return s.settle()
		})
	})
}

type scenario struct {
	*testing.T
	*world
	faults map[string]string
}

func (s *scenario) parse(text string, into any) {
	if text != "" {
		require.NoError(s, yaml.UnmarshalStrict([]byte(text), into))
	}
}

func (s *scenario) number(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	require.NoError(s, err)
	return int32(n)
}

func (s *scenario) change(words []string, spec string) {
	words = append(words, "")
	cluster, local := metav1.ObjectMeta{Name: words[1]}, metav1.ObjectMeta{Namespace: namespace, Name: words[1]}
	words, wl := words[:len(words)-1], get[*kueue.Workload](s.stored, namespace, words[1]).DeepCopy()
	switch words[0] {
	case "flavor":
		flavor := &kueue.ResourceFlavor{ObjectMeta: cluster, Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": words[1]}}}
		s.parse(spec, &flavor.Spec)
		s.put(flavor)
	case "cohort":
		cohort := &kueue.Cohort{ObjectMeta: cluster, Spec: kueue.CohortSpec{ResourceGroups: parseQuotas(words[2:])}}
		s.parse(spec, &cohort.Spec)
		s.put(cohort)
	case "queue":
		queue := &kueue.ClusterQueue{ObjectMeta: cluster, Spec: kueue.ClusterQueueSpec{ResourceGroups: parseQuotas(words[2:]), NamespaceSelector: &metav1.LabelSelector{}}}
		s.parse(spec, &queue.Spec)
		s.put(queue)
		s.put(&kueue.LocalQueue{ObjectMeta: local, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(words[1])}})
	case "local":
		queue := &kueue.LocalQueue{ObjectMeta: local}
		s.parse(spec, &queue.Spec)
		s.put(queue)
	case "namespace":
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		s.parse(spec, &ns.Labels)
		s.put(ns)
	case "submit":
		s.put(&kueue.Workload{ObjectMeta: local, Spec: s.parseWorkload(words[2], words[3:], spec)})
	case "edit":
		s.parse(spec, &wl.Spec)
		s.put(wl)
	case "reclaim":
		wl.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: wl.Spec.PodSets[0].Name, Count: s.number(words[2])}}
		s.write(wl)
	case "finish":
		s.finish(wl)
	case "release":
		s.release(wl)
	case "delete":
		for key, object := range s.stored {
			if key.Type.Elem().Name() == words[1] && key.Name == words[2] {
				s.delete(object)
			}
		}
	case "refuse", "lose", "time-out":
		s.faults[words[1]] = words[0]
	case "wait":
		s.now = s.now.Add(time.Minute)
	case "restart":
		s.restart()
	default:
		s.Fatal("unknown change ", words)
	}
}

// parseQuotas puts neighbours with the same resources into one group.
func parseQuotas(words []string) (groups []kueue.ResourceGroup) {
	for _, word := range words {
		name, quotas, _ := strings.Cut(word, ":")
		flavor := kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(name)}
		var covered []corev1.ResourceName
		for text := range strings.SplitSeq(quotas, ",") {
			name, amounts, _ := strings.Cut(text, "=")
			var parsed [3]*resource.Quantity
			for i, text := range strings.Split(amounts, "/") {
				if text != "" {
					parsed[i] = new(resource.MustParse(text))
				}
			}
			covered = append(covered, corev1.ResourceName(name))
			flavor.Resources = append(flavor.Resources, kueue.ResourceQuota{Name: corev1.ResourceName(name), NominalQuota: *parsed[0], BorrowingLimit: parsed[1], LendingLimit: parsed[2]})
		}
		if len(groups) == 0 || !slices.Equal(groups[len(groups)-1].CoveredResources, covered) {
			groups = append(groups, kueue.ResourceGroup{CoveredResources: covered})
		}
		groups[len(groups)-1].Flavors = append(groups[len(groups)-1].Flavors, flavor)
	}
	return groups
}

func (s *scenario) parseWorkload(queue string, words []string, pod string) kueue.WorkloadSpec {
	spec := kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(queue)}
	for _, word := range words {
		if priority, ok := strings.CutPrefix(word, "priority="); ok {
			spec.Priority = new(s.number(priority))
			continue
		}
		word, pool, pinned := strings.Cut(word, "@")
		counts, amounts, _ := strings.Cut(word, "x")
		count, minCount, shrinks := strings.Cut(counts, "-")
		set := kueue.PodSet{Name: kueue.PodSetReference(rune('a' + len(spec.PodSets))), Count: s.number(count)}
		if shrinks {
			set.MinCount = new(s.number(minCount))
		}
		if amounts != "" {
			container := corev1.Container{Name: "main"}
			s.parse("{"+strings.NewReplacer("=", `: "`, ",", `", `).Replace(amounts)+`"}`, &container.Resources.Requests)
			set.Template.Spec.Containers = []corev1.Container{container}
		}
		if pinned {
			set.Template.Spec.NodeSelector = map[string]string{"pool": pool}
		}
		s.parse(pod, &set.Template.Spec)
		spec.PodSets = append(spec.PodSets, set)
	}
	return spec
}

func (s *scenario) settle() string {
	var out strings.Builder
	for {
		s.deliver(len(s.undelivered))
		writes := append(s.state.Decide(s.now), s.state.Explain(s.now, 1000)...)
		if len(writes) == 0 {
			return out.String()
		}
		for _, write := range writes {
			fault := s.faults[write.Workload.Name]
			delete(s.faults, write.Workload.Name)
			if fault == "" || fault == "time-out" {
				require.True(s, s.commit(write))
			}
			if fault != "" {
				s.state.Failed(write, decision.Failure{Refused: fault == "refuse", Message: "no"}, s.now)
				fault = " (" + fault + ")"
			}
			fmt.Fprintf(&out, "%s%s\n", describe(write), fault)
		}
	}
}

func describe(write *decision.Write) string {
	wl := write.Workload
	if write.Kind == decision.Explanation {
		condition := meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadQuotaReserved)
		return fmt.Sprintf("%s %s: %s", wl.Name, condition.Reason, condition.Message)
	}
	if write.Kind == decision.Preemption {
		return fmt.Sprintf("%s preempted by %s: %s", wl.Name, write.Preemptor.Name, meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadPreempted).Reason)
	}
	words := []string{wl.Name, "admitted:"}
	for _, set := range wl.Status.Admission.PodSetAssignments {
		words = append(words, fmt.Sprint("x", *set.Count))
		for _, name := range slices.Sorted(maps.Keys(set.Flavors)) {
			words = append(words, fmt.Sprintf("%s:%s=%s", set.Flavors[name], name, new(set.ResourceUsage[name])))
		}
	}
	return strings.Join(words, " ")
}

func (s *scenario) status(name string) string {
	report := s.state.ClusterQueue(name)
	lines := []string{
		report.Active.Reason + ": " + report.Active.Message,
		fmt.Sprintf("%d pending, %d reserving, %d admitted", report.Status.PendingWorkloads, report.Status.ReservingWorkloads, report.Status.AdmittedWorkloads),
	}
	for _, flavor := range report.Status.FlavorsReservation {
		for _, r := range flavor.Resources {
			lines = append(lines, fmt.Sprintf("%s:%s=%s, %s borrowed", flavor.Name, r.Name, &r.Total, &r.Borrowed))
		}
	}
	return strings.Join(lines, "\n")
}

func TestDeepCohortTree(t *testing.T) {
	const depth = 100
	s := &scenario{T: t, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	for level := range depth {
		s.change([]string{"cohort", fmt.Sprint("c", level), "f:cpu=1"}, fmt.Sprintf("{parentName: c%d}", level+1))
	}
	s.change([]string{"queue", "q", "f:cpu=0"}, "{cohortName: c0}")
	s.change([]string{"submit", "w", "q", "1000-1xcpu=1"}, "")
	require.Equal(t, "w admitted: x100 f:cpu=100\n", s.settle())
}

// Above a small backlog, one Workload is tried for all of its shape. That must not disturb the order.
func TestLargeBacklogKeepsItsOrder(t *testing.T) {
	const backlog = 300
	s := &scenario{T: t, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	s.change([]string{"queue", "rival", "f:cpu=0"}, "{cohortName: c}")
	s.change([]string{"queue", "q", "f:cpu=1"}, "{cohortName: c}")
	for i := range backlog {
		s.change([]string{"submit", fmt.Sprint("w", i), "q", "1xcpu=1"}, fmt.Sprintf("{nodeSelector: {shape: s%d}}", i%3))
	}
	s.settle()
	for i := 1; i < backlog; i++ {
		s.change([]string{"finish", fmt.Sprint("w", i-1)}, "")
		require.Equal(t, fmt.Sprintf("w%d admitted: x1 f:cpu=1\n", i), s.settle())
	}
}

func BenchmarkFinishAndAdmit(b *testing.B) {
	for _, backlog := range []int{100, 100_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			w := newWorld(config.Default())
			w.put(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}})
			w.put(&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: kueue.ClusterQueueSpec{
				ResourceGroups: parseQuotas([]string{"f:pods=1"}), NamespaceSelector: &metav1.LabelSelector{},
			}})
			w.put(&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "q"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "q"}})
			step := func(submissions int) client.Object {
				for range submissions {
					w.put(&kueue.Workload{
						ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(w.revision)},
						Spec:       kueue.WorkloadSpec{QueueName: "q", PodSets: []kueue.PodSet{{Count: 1}}},
					})
				}
				w.deliver(len(w.undelivered))
				admission := w.state.Decide(w.now)[0]
				w.commit(admission)
				return admission.Workload
			}
			for running := step(backlog); b.Loop(); running = step(1) {
				w.delete(running)
			}
		})
	}
}
