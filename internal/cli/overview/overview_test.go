package overview

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"
)

func parse[T any](t testing.TB, format string, args ...any) *T {
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object))
	return object
}

func cpuQuota(fields string) string {
	return "resourceGroups: [{flavors: [{name: f, resources: [{name: cpu, " + fields + "}]}]}]"
}

func TestCohortsSumTheirSubtrees(t *testing.T) {
	o := newObjects()
	queue := func(name, cohort, quota string, used int) {
		o.store(parse[kueue.ClusterQueue](t, `{metadata: {name: %s}, spec: {cohortName: %s, %s}, status: {pendingWorkloads: 2, reservingWorkloads: 4, admittedWorkloads: 3,
			flavorsReservation: [{name: f, resources: [{name: cpu, total: %d}]}]}}`, name, cohort, cpuQuota(quota), used), true)
	}
	o.store(parse[kueue.Cohort](t, `{metadata: {name: team}, spec: {parentName: root, %s}}`, cpuQuota("nominalQuota: 1")), true)
	queue("keeper", "team", "nominalQuota: 10, lendingLimit: 2", 0)
	queue("taker", "team", "nominalQuota: 4", 9)
	queue("giver", "root", "nominalQuota: 20", 1)

	view := o.overview()
	assert.Equal(t, view, o.overview(), "summing changes no object")
	require.Len(t, view.Cohorts, 1)
	root := view.Cohorts[0]
	amounts := func(c *Cohort) string {
		return fmt.Sprint(c.Name, " ", &c.Quotas[0].Used, &c.Quotas[0].Nominal, &c.Quotas[0].Borrowed)
	}
	assert.Equal(t, "root 10 35 0", amounts(root))
	assert.Equal(t, "team 9 15 2", amounts(root.Cohorts[0]), "it borrows below its nominal sum, since 8 of that are not lent")
	assert.Equal(t, Counts{Running: 9, Reserved: 3, Waiting: 6}, root.Counts)
	assert.Equal(t, root.Counts, view.Counts)
}

func TestCycleOfCohortsIsShownWhole(t *testing.T) {
	o := newObjects()
	for name, parent := range map[string]string{"a": "c", "b": "c", "c": "b", "self": "self"} {
		o.store(parse[kueue.Cohort](t, `{metadata: {name: %s}, spec: {parentName: %s}}`, name, parent), true)
	}
	roots := o.overview().Cohorts
	require.Len(t, roots, 2)
	assert.Equal(t, []string{"b", "c", "a", "self"}, []string{roots[0].Name, roots[0].Cohorts[0].Name, roots[0].Cohorts[0].Cohorts[0].Name, roots[1].Name})
	assert.Contains(t, roots[0].Problem, "cycle")
}

const (
	admission = `admission: {clusterQueue: cq, podSetAssignments: [{name: main, flavors: {cpu: f}, resourceUsage: {cpu: 2}}]}`
	podSets   = `podSets: [{name: main, count: 3, template: {spec: {containers: [{resources: {limits: {cpu: 1500m, nvidia.com/gpu: 1, memory: 1Gi}}}]}}}]`
)

func TestStates(t *testing.T) {
	for want, fields := range map[string]string{
		"Waiting, , 4.5 cpu, 3Gi, 3 gpu":     `spec: {` + podSets + `}`,
		"Running, , 2 cpu":                   `status: {` + admission + `, conditions: [{type: Admitted, status: "True"}]}`,
		"Reserved, waits for check b, 2 cpu": `status: {` + admission + `, admissionChecks: [{name: a, state: Ready}, {name: b, state: Pending}]}`,
		"Stopping, preempted, 2 cpu":         `status: {` + admission + `, conditions: [{type: Evicted, status: "True", reason: Preempted}]}`,
		"Finished, failed to start, 2 cpu":   `status: {` + admission + `, conditions: [{type: Finished, status: "True", reason: FailedToStart}]}`,
		"Inactive, deactivated, ":            `spec: {active: false}, status: {conditions: [{type: Evicted, status: "True", reason: Preempted}]}`,
		"Inactive, out of time, ":            `spec: {active: false}, status: {conditions: [{type: Evicted, status: "True", reason: DeactivatedDueToMaximumExecutionTimeExceeded}]}`,
	} {
		w := summarize(parse[kueue.Workload](t, "{%s}", fields))
		assert.Equal(t, want, fmt.Sprintf("%s, %s, %s", w.State, w.Reason, Requests(w.Requests)))
	}
}

func TestTheControllerIsTheOwner(t *testing.T) {
	w := parse[kueue.Workload](t, `metadata: {ownerReferences: [{kind: Run, name: a}, {kind: Job, name: b, controller: true}]}`)
	assert.Equal(t, "job/b", summarize(w).Owner)
}

func TestOrder(t *testing.T) {
	o := newObjects()
	o.store(parse[kueue.ClusterQueue](t, `{metadata: {name: cq}}`), true)
	o.store(parse[kueue.LocalQueue](t, `{metadata: {name: q}, spec: {clusterQueue: cq}}`), true)
	for name, fields := range map[string]string{
		"second": `spec: {queueName: q, priority: 9}`, "first": `spec: {queueName: q}`,
		"unplaced": `spec: {queueName: q}`, "unplaced-urgent": `spec: {queueName: q, priority: 1}`,
		"off": `spec: {queueName: q, active: false}`, "stray": `spec: {queueName: none}`, "holder": `status: {` + admission + `}`,
	} {
		o.store(parse[kueue.Workload](t, `{metadata: {name: "%s"}, %s}`, name, fields), true)
	}
	o.positions = map[types.NamespacedName]int{{Name: "first"}: 3, {Name: "second"}: 7, {Name: "holder"}: 1}
	places := func(workloads []Workload) (places []string) {
		for _, w := range workloads {
			places = append(places, fmt.Sprint(w.Name, " ", w.Position))
		}
		return places
	}
	view := o.overview()
	queued := []string{"first 3", "second 7", "unplaced-urgent 0", "unplaced 0"}
	assert.Equal(t, append(append([]string{"stray 0", "holder 0"}, queued...), "off 0"), places(view.Workloads))
	assert.Equal(t, []string{"holder 0"}, places(view.ClusterQueues[0].Holding))
	assert.Equal(t, queued, places(view.ClusterQueues[0].Queued))
}

func TestShortReason(t *testing.T) {
	const set = "couldn't assign flavors to pod set main: "
	for message, want := range map[string]string{
		set + "insufficient quota for cpu in flavor a, x > maximum capacity (4), insufficient unused quota for nvidia.com/gpu in flavor b, 1 more needed, " +
			"insufficient unused quota for cpu in flavor b, 2 more needed, insufficient unused quota for cpu in flavor c, 2 more needed": "waits for cpu, gpu",
		set + "insufficient unused quota for cpu in flavor f, 2 more needed. Pending the preemption of 1 workload(s)": "preempting others",
		set + "resource example.com/fpga unavailable in ClusterQueue":                                                 "queue has no fpga",
		"ResourceQuota vision/small lacks room, pods: 1 more needed":                                                  "held by quota small",
		"LocalQueue q doesn't exist": "LocalQueue q doesn't exist",
	} {
		assert.Equal(t, want, ShortReason(message))
	}
}

func TestAmount(t *testing.T) {
	for _, c := range []struct{ resource, quantity, want string }{
		{"cpu", "10m", "0.01"}, {"cpu", "9999", "9999"}, {"cpu", "12345", "12.3k"}, {"memory", "0", "0"}, {"memory", "1536Mi", "1.5Gi"},
		{"requests.storage", "1Ti", "1Ti"}, {"hugepages-2Mi", "512Mi", "512Mi"}, {"pods", "1e21", "1000E"},
	} {
		assert.Equal(t, c.want, Amount(corev1.ResourceName(c.resource), resource.MustParse(c.quantity)), c)
	}
}

// BenchmarkOverview is what a watcher pays for each change, with 10,000 waiting Workloads.
func BenchmarkOverview(b *testing.B) {
	o := newObjects()
	o.store(parse[kueue.ClusterQueue](b, `{metadata: {name: cq}}`), true)
	o.store(parse[kueue.LocalQueue](b, `{metadata: {name: q}, spec: {clusterQueue: cq}}`), true)
	w := parse[kueue.Workload](b, `{spec: {queueName: q, %s}}`, podSets)
	for i := range 10_000 {
		w.Name, w.CreationTimestamp = fmt.Sprint("w", i), metav1.NewTime(time.Unix(int64(i), 0))
		o.store(w, true)
		o.positions[types.NamespacedName{Name: w.Name}] = i + 1
	}
	b.ReportAllocs()
	for b.Loop() {
		o.overview()
	}
}
