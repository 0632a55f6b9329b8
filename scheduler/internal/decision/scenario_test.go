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
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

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
//	namespace LABELS | limits NAME SPEC | runtime NAME OVERHEAD
//	submit NAME QUEUE [priority=N] SET... [POD]   SET is COUNT[-MIN]xRESOURCE=N[,...][@POOL]
//	edit NAME SPEC | reclaim NAME COUNT | finish NAME | release NAME | delete KIND NAME
//	stop                            the owners of all evicted Workloads release them
//	status NAME STATUS | check NAME active|inactive [CONTROLLER] | ready NAME | terminate LOCALQUEUE
//	config SETTINGS                 restarts with a Configuration
//	refuse NAME | lose NAME | time-out NAME       what becomes of that Workload's next write
//	wait [DURATION] | restart
//	fit FLAVOR true|false           the annotation for node fit
//	node NAME POOL RESOURCE=N[,...] [LABELS] | pod NAME NODE RESOURCE=N[,...] [WORKLOAD|@OWNER] | evict POD
//	own NAME OWNER                  gives a Workload a controller
//	cool NODE                       directs the plugin thermostat, and restarts to add it
//	apply OBJECT                    any built-in kind
//	await | synced                  whether the host's nodes are still being read
//	allow NAMESPACE PODS | fail filter|reserve    directs the plugin allowance, and restarts to add it
//
// A NAME may be NAMESPACE/NAME. The block "asked" prints whom allowance has judged since the last one,
// and "tried" whether any Workload was tried.
//
// The blocks "status NAME", "line NAME" and "consumed NAME" print a ClusterQueue's report and its line, and a
// LocalQueue's consumption. "settle" is "do" with owners that release evicted Workloads at once, and without explanations.
// The blocks "explain" and "try" are described at advise.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scenario{TB: t, world: newWorld(config.Default()), faults: map[string]string{}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			switch d.Cmd {
			case "status":
				return s.status(d.CmdArgs[0].Key)
			case "line":
				return s.line(d.CmdArgs[0].Key)
			case "asked":
				return s.allowance.takeAsked()
			case "tried":
				return fmt.Sprint(s.state.TakeChanged().Tried)
			case "explain", "try":
				return s.advise(d)
			case "consumed":
				return s.consumed(d.CmdArgs[0].Key)
			}
			s.obliging = d.Cmd == "settle"
			s.changeAll(d.Input)
			defer s.checkForkSharesNothing(t)
			return s.settle()
		})
	})
}

type scenario struct {
	testing.TB
	*world
	faults    map[string]string
	obliging  bool
	allowance *allowance
	// thermostat is nil until a node is said to be cool.
	thermostat *thermostat
}

func (s *scenario) changeAll(lines string) {
	for line := range strings.Lines(lines) {
		words, spec, _ := strings.Cut(line, "{")
		if spec != "" {
			spec = "{" + spec
		}
		s.change(strings.Fields(words), spec)
	}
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
	if other, name, found := strings.Cut(words[1], "/"); found {
		local.Namespace, local.Name = other, name
		s.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other}})
	}
	words, wl := words[:len(words)-1], get[*kueue.Workload](s.stored, local.Namespace, local.Name).DeepCopy()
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
	case "limits":
		limits := &corev1.LimitRange{ObjectMeta: local}
		s.parse(spec, &limits.Spec)
		s.put(limits)
	case "runtime":
		class := &nodev1.RuntimeClass{ObjectMeta: cluster, Overhead: new(nodev1.Overhead)}
		s.parse(spec, &class.Overhead.PodFixed)
		s.put(class)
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
	case "stop":
		for _, victim := range s.leaving() {
			s.release(victim)
		}
	case "status":
		s.parse(spec, &wl.Status)
		s.write(wl)
	case "terminate":
		queue := get[*kueue.LocalQueue](s.stored, namespace, words[1]).DeepCopy()
		queue.DeletionTimestamp = new(metav1.NewTime(s.now))
		s.write(queue)
	case "ready":
		s.setTrue(wl, kueue.WorkloadPodsReady)
	case "check":
		check := &kueue.AdmissionCheck{ObjectMeta: cluster}
		if check.Spec.ControllerName = append(words, "")[3]; words[2] == "active" {
			check.Status.Conditions = []metav1.Condition{{Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue}}
		}
		s.put(check)
	case "wait":
		duration, err := time.ParseDuration(append(words, "1m")[1])
		require.NoError(s, err)
		s.now = s.now.Add(duration)
	case "config":
		s.settings = config.Default()
		s.parse(spec, s.settings)
		s.restart()
	case "allow":
		s.allow(words[1], s.number(words[2]))
	case "fail":
		s.allowance.fault = words[1]
	case "restart":
		s.storeConsumption()
		s.restart()
	default:
		s.changeCluster(words, spec)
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
			set.Template.Spec.Containers = s.containers(amounts)
		}
		if pinned {
			set.Template.Spec.NodeSelector = map[string]string{"pool": pool}
		}
		s.parse(pod, &set.Template.Spec)
		spec.PodSets = append(spec.PodSets, set)
	}
	return spec
}

func (s *scenario) containers(amounts string) []corev1.Container {
	container := corev1.Container{Name: "main"}
	s.parse("{"+strings.NewReplacer("=", `: "`, ",", `", `).Replace(amounts)+`"}`, &container.Resources.Requests)
	return []corev1.Container{container}
}

func (s *scenario) settle() string {
	var out strings.Builder
	for cycles := 0; ; cycles++ {
		require.Less(s, cycles, 100, "it does not settle")
		s.deliver(len(s.undelivered))
		writes := s.state.Decide(s.now)
		if !s.obliging {
			writes = append(writes, s.state.Explain(s.now, 1000)...)
		}
		if len(writes) == 0 && s.obliging && len(s.leaving()) > 0 {
			s.now = s.now.Add(time.Second)
			s.change([]string{"stop"}, "")
		} else if len(writes) == 0 {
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
	if !hasCondition(wl, kueue.WorkloadAdmitted) {
		words[1] = "reserved:"
	}
	for _, check := range wl.Status.AdmissionChecks {
		words = append(words, fmt.Sprintf("%s=%s", check.Name, check.State))
	}
	return strings.Join(words, " ")
}

func (s *scenario) line(name string) string {
	var names []string
	for _, wl := range s.state.Line(name) {
		names = append(names, wl.Name)
	}
	return strings.Join(names, " ")
}

func (s *scenario) consumed(name string) string {
	consumed := s.state.LocalQueue(types.NamespacedName{Namespace: namespace, Name: name}).Status.FairSharing.AdmissionFairSharingStatus.ConsumedResources
	var words []string
	for _, name := range slices.Sorted(maps.Keys(consumed)) {
		words = append(words, fmt.Sprintf("%s=%.4f", name, new(consumed[name]).AsApproximateFloat64()))
	}
	return strings.Join(words, " ")
}

// storeConsumption does the localqueue controller's part.
func (s *scenario) storeConsumption() {
	for _, queue := range list[*kueue.LocalQueue](s.stored) {
		queue = queue.DeepCopy()
		queue.Status.FairSharing = s.state.LocalQueue(types.NamespacedName{Namespace: namespace, Name: queue.Name}).Status.FairSharing
		s.write(queue)
	}
}

func (s *scenario) status(name string) string {
	report := s.state.ClusterQueue(name)
	lines := []string{
		report.Active.Reason + ": " + report.Active.Message,
		fmt.Sprintf("%d pending, %d reserving, %d admitted", report.Status.PendingWorkloads, report.Status.ReservingWorkloads, report.Status.AdmittedWorkloads),
	}
	if sharing := report.Status.FairSharing; sharing != nil {
		lines = append(lines, fmt.Sprint("share ", sharing.WeightedShare))
	}
	for _, flavor := range report.Status.FlavorsReservation {
		for _, r := range flavor.Resources {
			lines = append(lines, fmt.Sprintf("%s:%s=%s, %s borrowed", flavor.Name, r.Name, &r.Total, &r.Borrowed))
		}
	}
	return strings.Join(lines, "\n")
}
