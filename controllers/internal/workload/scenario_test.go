package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/workload"
)

// TestScenarios runs testdata/. Each line of a "do" block is one change to a Workload or what is around it,
// and the output is what the controller does about each, with the seconds since the start. Run it with
// -rewrite to accept new output. "new" is "do" for a fresh Workload and queues.
//
//	settings | spec | metadata | local | cluster YAML     merged into what is there
//	delete workload | local | cluster
//	reserve [FLAVOR]               as the scheduler does
//	release                        as Kueue's job framework does after an eviction
//	condition TYPE STATUS REASON
//	check NAME STATE [YAML]
//	wait SECONDS | away SECONDS    with Sluice running, and without
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &scenario{T: t, facts: facts{settings: config.Default()}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "new" {
				s.facts = newFacts(s.settings)
			}
			s.out.Reset()
			for line := range strings.Lines(d.Input) {
				words, object, found := strings.Cut(line, "{")
				if found {
					object = "{" + object
				}
				s.change(strings.Fields(words), object)
				s.settle()
			}
			if !s.recheck.IsZero() {
				fmt.Fprintln(&s.out, "looks again at", clock(s.recheck))
			}
			return s.out.String()
		})
	})
}

func TestPlainWorkloadCostsNothing(t *testing.T) {
	s := &scenario{T: t, facts: newFacts(config.Default())}
	for _, step := range []string{"condition QuotaReserved False Pending", "reserve", "condition Finished True Succeeded"} {
		s.change(strings.Fields(step), "")
		require.Zero(t, decide(s.facts), step)
		require.Zero(t, testing.AllocsPerRun(10, func() { decide(s.facts) }), step)
	}
}

func TestAGapInTheHeartbeatsIsAnAbsence(t *testing.T) {
	var p presence
	for _, step := range []struct{ now, since int32 }{{0, 0}, {1, 0}, {6, 0}, {60, 60}, {61, 60}, {30, 30}} {
		_, since := p.observe(func() time.Time { return epoch().Add(seconds(step.now)) })
		require.Equal(t, seconds(step.since), since.Sub(epoch()), "at %d", step.now)
	}
}

func epoch() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

func clock(t time.Time) string { return fmt.Sprint(t.Sub(epoch()).Seconds(), "s") }

func newFacts(settings *config.Settings) facts {
	return facts{
		w:     &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "w", Generation: 1}, Spec: kueue.WorkloadSpec{QueueName: "lq"}},
		local: &kueue.LocalQueue{Spec: kueue.LocalQueueSpec{ClusterQueue: "cq"}},
		cluster: &kueue.ClusterQueue{Spec: kueue.ClusterQueueSpec{
			ResourceGroups: []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{{Name: "f"}, {Name: "g"}}}},
		}},
		settings: settings, now: epoch(), presentSince: epoch(),
	}
}

type scenario struct {
	*testing.T
	facts
	recheck time.Time
	out     strings.Builder
}

func (s *scenario) parse(text string, into any) {
	require.NoError(s, yaml.UnmarshalStrict([]byte(text), into))
}

func (s *scenario) duration(text string) time.Duration {
	n, err := strconv.Atoi(text)
	require.NoError(s, err)
	return time.Duration(n) * time.Second
}

func (s *scenario) change(words []string, object string) {
	switch words[0] {
	case "settings":
		s.parse(object, &s.settings.Configuration)
	case "spec":
		s.parse(object, &s.w.Spec)
		s.w.Generation++
	case "metadata":
		s.parse(object, &s.w.ObjectMeta)
	case "local":
		s.parse(object, &s.local.Spec)
	case "cluster":
		s.parse(object, &s.cluster.Spec)
	case "delete":
		map[string]func(){
			"workload": func() { s.w.DeletionTimestamp = &metav1.Time{Time: s.now} },
			"local":    func() { s.local = nil },
			"cluster":  func() { s.cluster.DeletionTimestamp = &metav1.Time{Time: s.now} },
		}[words[1]]()
	case "reserve":
		s.reserve(kueue.ResourceFlavorReference(append(words, "f")[1]))
	case "release":
		evicted := *workload.ConditionIf(s.w, kueue.WorkloadEvicted, metav1.ConditionTrue)
		s.w.Status.Admission = nil
		s.set(s.w, kueue.WorkloadRequeued, metav1.ConditionFalse, evicted.Reason, evicted.Message)
		s.set(s.w, kueue.WorkloadQuotaReserved, metav1.ConditionFalse, "Pending", evicted.Message)
		workload.SyncAdmitted(s.w, s.now)
	case "condition":
		s.set(s.w, words[1], metav1.ConditionStatus(words[2]), words[3], "")
	case "check":
		i := slices.IndexFunc(s.w.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool { return string(c.Name) == words[1] })
		check := &s.w.Status.AdmissionChecks[i]
		check.State, check.LastTransitionTime, check.Message = kueue.CheckState(words[2]), metav1.NewTime(s.now), ""
		s.parse(object, check)
	case "wait":
		until := s.now.Add(s.duration(words[1]))
		for !s.recheck.IsZero() && !s.recheck.After(until) {
			s.now = s.recheck
			s.settle()
		}
		s.now = until
	case "away":
		s.now = s.now.Add(s.duration(words[1]))
		s.presentSince = s.now
	default:
		s.Fatalf("unknown change %q", words[0])
	}
}

func (s *scenario) reserve(flavor kueue.ResourceFlavorReference) {
	require.True(s, workload.IsActive(s.w) && requeueAt(s.w).IsZero() && !meta.IsStatusConditionFalse(s.w.Status.Conditions, kueue.WorkloadRequeued), "it is not in line")
	var assignment kueue.PodSetAssignment
	s.parse("flavors: {cpu: "+string(flavor)+"}", &assignment)
	s.w.Status.Admission = &kueue.Admission{ClusterQueue: "cq", PodSetAssignments: []kueue.PodSetAssignment{assignment}}
	if workload.Is(s.w, kueue.WorkloadEvicted) {
		s.set(s.w, kueue.WorkloadEvicted, metav1.ConditionFalse, kueue.WorkloadQuotaReserved, "")
	}
	workload.SyncChecks(s.w, s.cluster, s.now)
	workload.SetReserved(s.w, s.now)
}

// settle stores the controller's writes, as the API server would, until it has no more.
func (s *scenario) settle() {
	s.recheck = time.Time{}
	for writes := 0; s.w != nil; writes++ {
		require.Less(s, writes, 10, "the writes do not stop")
		before := s.w.DeepCopy()
		p := decide(s.facts)
		require.Equal(s, before, s.w, "decide changed its input")
		switch p.verb {
		case leave:
			require.True(s, p.recheck.IsZero() || p.recheck.After(s.now), "a timer is already due")
			s.recheck = p.recheck
			return
		case writeStatus:
			s.w.Status = p.object.Status
		case writeObject:
			s.w.Spec, s.w.Finalizers = p.object.Spec, p.object.Finalizers
			s.w.Generation++
		case deleteObject:
			s.w.DeletionTimestamp = &metav1.Time{Time: s.now}
		}
		lines := differences(describe(before), describe(s.w))
		if s.w.DeletionTimestamp != nil && len(s.w.Finalizers) == 0 {
			s.w, lines = nil, append(lines, "gone")
		}
		if e := p.event; e.Reason != "" {
			lines = append(lines, fmt.Sprintf("%s %s: %s", map[bool]string{false: "Event", true: "Warning"}[e.Warning], e.Reason, e.Message))
		}
		fmt.Fprintf(&s.out, "%-6s%s\n", clock(s.now), strings.Join(lines, "\n      "))
	}
}

// describe has a line for each part of a Workload that the controller may write.
func describe(w *kueue.Workload) map[string]string {
	parts := map[string]string{"active": fmt.Sprint(workload.IsActive(w)), "deleted": fmt.Sprint(w.DeletionTimestamp != nil), "finalizers": fmt.Sprint(w.Finalizers)}
	if w.Status.Admission != nil {
		parts["admission"] = string(w.Status.Admission.ClusterQueue)
	}
	for _, c := range w.Status.Conditions {
		parts[c.Type] = fmt.Sprintf("%s %s %q", c.Status, c.Reason, c.Message)
	}
	for _, c := range w.Status.AdmissionChecks {
		name, state := c.Name, c.State
		c.Name, c.State, c.LastTransitionTime = "", "", metav1.Time{}
		rest, _ := json.Marshal(c)
		parts["check "+string(name)] = strings.TrimSuffix(string(state)+" "+string(rest), ` {"message":""}`)
	}
	for _, e := range ptr.Deref(w.Status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		parts[strings.TrimSpace("evictions "+e.Reason+" "+string(e.UnderlyingCause))] = fmt.Sprint(e.Count)
	}
	if count := requeueCount(w); count > 0 {
		parts["requeue count"] = fmt.Sprint(count)
	}
	if at := requeueAt(w); !at.IsZero() {
		parts["requeue at"] = clock(at)
	}
	if used := w.Status.AccumulatedPastExecutionTimeSeconds; used != nil {
		parts["time used"] = fmt.Sprint(*used, "s")
	}
	return parts
}

func differences(before, after map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if before[name] != after[name] {
			lines = append(lines, name+": "+after[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] == "" {
			lines = append(lines, name+": removed")
		}
	}
	return lines
}
