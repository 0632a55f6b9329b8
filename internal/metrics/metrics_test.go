package metrics

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/workload"
)

// fixture is a term with the ClusterQueues a and b in the cohort team, under org, and the LocalQueue ns/main into a.
type fixture struct {
	queuestatus.Inspector
	t        *testing.T
	registry *Registry
	now      time.Time
	stored   map[client.Key]client.Object
	census   queuestatus.Census
	failure  error
}

func (f *fixture) Census(context.Context) (queuestatus.Census, error) { return f.census, f.failure }

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func inCohort(name string, cohort kueue.CohortReference) *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: named(name), Spec: kueue.ClusterQueueSpec{CohortName: cohort}}
}

func under(name string, parent kueue.CohortReference) *kueue.Cohort {
	return &kueue.Cohort{ObjectMeta: named(name), Spec: kueue.CohortSpec{ParentName: parent}}
}

func mainQueue(labels map[string]string) *kueue.LocalQueue {
	return &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "main", Labels: labels}, Spec: kueue.LocalQueueSpec{ClusterQueue: "a"}}
}

func newFixture(t *testing.T, settings *config.Settings, found ...client.Object) *fixture {
	f := &fixture{t: t, now: time.Unix(1e9, 0), stored: map[client.Key]client.Object{}}
	var err error
	f.registry, err = New(settings, f)
	require.NoError(t, err)
	f.registry.tally.Store(newTally(f.registry.selection))
	f.put(append(found, inCohort("a", "team"), inCohort("b", "team"), under("team", "org"), mainQueue(nil))...)
	return f
}

func (f *fixture) put(objects ...client.Object) {
	var changes []client.Change
	for _, object := range objects {
		changes = append(changes, client.Change{Old: f.stored[client.KeyOf(object)], New: object})
		f.stored[client.KeyOf(object)] = object
	}
	f.registry.tally.Load().apply(changes, f.now)
}

func (f *fixture) remove(object client.Object) {
	f.registry.tally.Load().apply([]client.Change{{Old: f.stored[client.KeyOf(object)]}}, f.now)
	delete(f.stored, client.KeyOf(object))
}

func (f *fixture) create() *kueue.Workload {
	w := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("w", len(f.stored)), CreationTimestamp: metav1.NewTime(f.now)},
		Spec:       kueue.WorkloadSpec{QueueName: "main", PriorityClassRef: &kueue.PriorityClassRef{Name: "low"}},
	}
	f.put(w)
	return w
}

type edit func(w *kueue.Workload, now time.Time)

// after stores one write of a Workload, some seconds later.
func (f *fixture) after(seconds time.Duration, w *kueue.Workload, edits ...edit) {
	f.now = f.now.Add(seconds * time.Second)
	next := f.stored[client.KeyOf(w)].(*kueue.Workload).DeepCopy()
	for _, edit := range edits {
		edit(next, f.now)
	}
	f.put(next)
}

func set(condition string) edit {
	return func(w *kueue.Workload, now time.Time) {
		workload.SetCondition(w, now, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	}
}

func check(state kueue.CheckState) edit {
	return func(w *kueue.Workload, now time.Time) {
		w.Status.AdmissionChecks = []kueue.AdmissionCheckState{{Name: "c", State: state}}
		workload.SyncAdmitted(w, now)
	}
}

func reserve(w *kueue.Workload, now time.Time) {
	w.Status.Admission = &kueue.Admission{ClusterQueue: "a"}
	workload.SetReserved(w, now)
}

func wipeConditions(w *kueue.Workload, _ time.Time) { w.Status.Conditions = nil }

func release(w *kueue.Workload, _ time.Time) {
	w.Status = kueue.WorkloadStatus{SchedulingStats: w.Status.SchedulingStats}
}

func preempt(w *kueue.Workload, now time.Time) {
	workload.Evict(w, now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption})
	workload.SetCondition(w, now, metav1.Condition{
		Type: kueue.WorkloadPreempted, Status: metav1.ConditionTrue, Reason: kueue.InCohortReclamationReason,
		Message: "Preempted to accommodate a workload (UID: 1, JobUID: UNKNOWN) due to reclamation within the cohort; " +
			"preemptor path: /org/team/b; preemptee path: /org/team/a",
	})
}

// live takes a Workload through two runs that are preempted, and a third that ends.
func (f *fixture) live() *kueue.Workload {
	w := f.create()
	f.after(3, w, check(kueue.CheckStatePending), reserve)
	f.after(4, w, check(kueue.CheckStateReady))
	f.after(5, w, set(kueue.WorkloadPodsReady))
	f.after(60, w, preempt)
	f.after(1, w, release, set(kueue.WorkloadRequeued))
	f.after(100, w, reserve)
	f.after(1, w, release, preempt)
	f.after(1, w, release, set(kueue.WorkloadRequeued))
	f.after(1000, w, reserve)
	f.after(1, w, set(kueue.WorkloadFinished))
	return w
}

// report has a borrowing with a weight of 0, and b inactive.
func (f *fixture) report() {
	cpu := func(total string) []kueue.FlavorUsage {
		return []kueue.FlavorUsage{{Name: "f", Resources: []kueue.ResourceUsage{{Name: "cpu", Total: resource.MustParse(total)}}}}
	}
	active := metav1.Condition{Status: metav1.ConditionTrue}
	a := queuestatus.ClusterQueueCount{Object: inCohort("a", "team"), Inadmissible: 1, Share: math.Inf(1), SkippedPreemptions: 2}
	a.Object.Spec.ResourceGroups = []kueue.ResourceGroup{{Flavors: []kueue.FlavorQuotas{{Name: "f", Resources: []kueue.ResourceQuota{
		{Name: "cpu", NominalQuota: resource.MustParse("100m"), LendingLimit: new(resource.MustParse("0"))},
	}}}}}
	a.Active, a.Status = active, kueue.ClusterQueueStatus{
		PendingWorkloads: 3, ReservingWorkloads: 2, AdmittedWorkloads: 1, FlavorsReservation: cpu("200m"), FlavorsUsage: cpu("150m"),
	}
	b := queuestatus.ClusterQueueCount{Object: inCohort("b", "team")}
	b.Status = kueue.ClusterQueueStatus{PendingWorkloads: 5, AdmittedWorkloads: 4, FlavorsReservation: cpu("100m")}
	local := queuestatus.LocalQueueCount{Object: f.stored[client.KeyOf(mainQueue(nil))].(*kueue.LocalQueue)}
	used := []kueue.LocalQueueFlavorUsage{{Name: "f", Resources: []kueue.LocalQueueResourceUsage{{Name: "cpu"}}}}
	local.Active, local.Status = active, kueue.LocalQueueStatus{FlavorsReservation: used, FlavorsUsage: used}
	f.census = queuestatus.Census{
		ClusterQueues: map[string]queuestatus.ClusterQueueCount{"a": a, "b": b},
		LocalQueues:   map[types.NamespacedName]queuestatus.LocalQueueCount{{Namespace: "ns", Name: "main"}: local},
		Cohorts: map[string]queuestatus.CohortCount{
			"team": {Parent: "org", Share: 250},
			"org":  {Quota: []queuestatus.Quota{{Flavor: "f", Resource: "memory", Quantity: resource.MustParse("1Ki")}}},
		},
	}
}

func (f *fixture) scrape() string {
	response := httptest.NewRecorder()
	f.registry.ServeHTTP(response, httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(f.t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

// expect takes series without their prefix, quotes and replica_role.
func (f *fixture) expect(series ...string) {
	f.t.Helper()
	var got []string
	for line := range strings.Lines(strings.NewReplacer(`,replica_role="leader"`, "", `replica_role="leader",`, "", `"`, "").Replace(f.scrape())) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "kueue_"); ok && !strings.Contains(name, "_bucket{") {
			got = append(got, name)
		}
	}
	require.Subset(f.t, got, series)
}

func everything() *config.Settings {
	settings := config.Default()
	settings.Metrics.EnableClusterQueueResources, settings.FairSharing = true, &kueueconfig.FairSharing{}
	return settings
}

func shape(family *dto.MetricFamily) string {
	var labels, buckets []string
	for _, label := range family.Metric[0].Label {
		labels = append(labels, label.GetName())
	}
	for _, bucket := range family.Metric[0].GetHistogram().GetBucket() {
		if !math.IsInf(bucket.GetUpperBound(), 1) {
			buckets = append(buckets, fmt.Sprint(bucket.GetUpperBound()))
		}
	}
	return strings.TrimSpace(fmt.Sprint(family.GetName(), " ", strings.ToLower(family.GetType().String()), " ", strings.Join(labels, ","), " ", strings.Join(buckets, ",")))
}

func TestNamesLabelsAndBucketsAreKueues(t *testing.T) {
	f := newFixture(t, everything())
	f.live()
	f.report()
	f.registry.Attempted(true, time.Millisecond)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(f.scrape()))
	require.NoError(t, err)
	var got []string
	for name, family := range families {
		if strings.HasPrefix(name, "kueue_") {
			got = append(got, shape(family))
		}
	}
	slices.Sort(got)
	want, err := os.ReadFile("testdata/kueue.txt")
	require.NoError(t, err)
	require.Equal(t, strings.Split(strings.TrimSpace(string(want)), "\n")[1:], got)
}

func TestCountsAWholeLife(t *testing.T) {
	f := newFixture(t, everything())
	f.live()
	f.expect(
		"quota_reserved_workloads_total{cluster_queue=a,priority_class=low} 3",
		"quota_reserved_wait_time_seconds_sum{cluster_queue=a,priority_class=low} 1103",
		"admitted_workloads_total{cluster_queue=a,priority_class=low} 3",
		"admission_wait_time_seconds_sum{cluster_queue=a,priority_class=low} 1107",
		"admission_checks_wait_time_seconds_sum{cluster_queue=a,priority_class=low} 4",
		"admission_checks_wait_time_seconds_count{cluster_queue=a,priority_class=low} 1",
		"ready_wait_time_seconds_sum{cluster_queue=a,priority_class=low} 12",
		"admitted_until_ready_wait_time_seconds_sum{cluster_queue=a,priority_class=low} 5",
		"pods_ready_to_evicted_time_seconds_sum{cluster_queue=a,reason=Preempted,underlying_cause=} 60",
		"evicted_workloads_total{cluster_queue=a,priority_class=low,reason=Preempted,underlying_cause=} 2",
		"evicted_workloads_once_total{cluster_queue=a,detailed_reason=,priority_class=low,reason=Preempted} 1",
		"preempted_workloads_total{preempting_cluster_queue=b,reason=InCohortReclamation} 2",
		"finished_workloads_total{cluster_queue=a,priority_class=low} 1",
		"local_queue_admitted_workloads_total{name=main,namespace=ns,priority_class=low} 3",
		"cohort_subtree_admitted_workloads_total{cohort=team,priority_class=low} 3",
		"cohort_subtree_admitted_workloads_total{cohort=org,priority_class=low} 3",
	)
}

func TestCountsNothingTwice(t *testing.T) {
	earlier := newFixture(t, everything())
	finished := earlier.stored[client.KeyOf(earlier.live())].(*kueue.Workload)
	f := newFixture(t, everything(), finished)
	f.report()
	f.after(1, finished)
	require.NotRegexp(t, `kueue_\w+_(total|count)\{`, f.scrape(), "what an earlier term did")
	f.expect("finished_workloads{cluster_queue=a} 1", "local_queue_finished_workloads{name=main,namespace=ns} 1")
	f.remove(finished)
	f.expect("finished_workloads{cluster_queue=a} 0")

	w := f.create()
	f.after(1, w, reserve)
	f.after(1, w, wipeConditions)
	f.after(1, w, reserve)
	f.expect("quota_reserved_workloads_total{cluster_queue=a,priority_class=low} 1", "admitted_workloads_total{cluster_queue=a,priority_class=low} 1")
}

func TestGauges(t *testing.T) {
	f := newFixture(t, everything())
	f.report()
	f.expect(
		"pending_workloads{cluster_queue=a,status=active} 2",
		"pending_workloads{cluster_queue=a,status=inadmissible} 1",
		"pending_workloads{cluster_queue=b,status=active} 0",
		"pending_workloads{cluster_queue=b,status=inadmissible} 5",
		"cluster_queue_status{cluster_queue=a,status=active} 1",
		"cluster_queue_status{cluster_queue=a,status=pending} 0",
		"cluster_queue_status{cluster_queue=b,status=pending} 1",
		"admission_cycle_preemption_skips{cluster_queue=a} 2",
		"cluster_queue_nominal_quota{cluster_queue=a,cohort=team,flavor=f,resource=cpu} 0.1",
		"cluster_queue_borrowing_limit{cluster_queue=a,cohort=team,flavor=f,resource=cpu} +Inf",
		"cluster_queue_lending_limit{cluster_queue=a,cohort=team,flavor=f,resource=cpu} 0",
		"cluster_queue_resource_reservation{cluster_queue=a,cohort=team,flavor=f,resource=cpu} 0.2",
		"cluster_queue_resource_usage{cluster_queue=a,cohort=team,flavor=f,resource=cpu} 0.15",
		"cluster_queue_weighted_share{cluster_queue=a,cohort=team} NaN",
		"cohort_weighted_share{cohort=team} 250",
		"cohort_subtree_quota{cohort=org,flavor=f,resource=memory} 1024",
		"cohort_subtree_resource_reservations{cohort=org,flavor=f,resource=cpu} 0.3",
		"cohort_subtree_admitted_active_workloads{cohort=org} 5",
	)
}

func TestSeriesGoWithTheirOwner(t *testing.T) {
	f := newFixture(t, everything())
	w := f.live()
	for _, c := range []struct {
		label  string
		change func()
	}{
		{`name="main"`, func() { f.remove(mainQueue(nil)) }},
		{`cohort="org"`, func() { f.remove(under("team", "")) }},
		{`{cluster_queue="a"`, func() { f.remove(inCohort("a", "")) }},
		{`cohort="team"`, func() { f.put(inCohort("b", "other")) }},
		{`preempting_cluster_queue="b"`, func() { f.remove(inCohort("b", "")) }},
	} {
		require.Contains(t, f.scrape(), c.label)
		c.change()
		require.NotContains(t, f.scrape(), c.label)
	}
	f.after(1, w, preempt)
	require.NotContains(t, f.scrape(), "kueue_evicted", "a late write brings nothing back")
	require.Empty(t, f.registry.tally.Load().cohorts)
}

func TestACycleOfCohortsCountsOnce(t *testing.T) {
	f := newFixture(t, everything(), under("org", "team"))
	f.after(1, f.create(), reserve)
	f.expect("cohort_subtree_admitted_workloads_total{cohort=team,priority_class=low} 1")
}

func TestSettingsChooseTheSeries(t *testing.T) {
	scrape := func(local *kueueconfig.LocalQueueMetrics, labels map[string]string) string {
		settings := config.Default()
		settings.Metrics.LocalQueueMetrics = local
		f := newFixture(t, settings)
		f.put(mainQueue(labels))
		f.live()
		f.report()
		return f.scrape()
	}
	require.NotRegexp(t, "kueue_cluster_queue_(nominal|resource|weighted)|kueue_cohort_weighted", scrape(nil, nil))
	require.Contains(t, scrape(nil, nil), "kueue_local_queue_resource_usage")
	require.NotContains(t, scrape(&kueueconfig.LocalQueueMetrics{}, nil), "kueue_local_queue")
	watched := map[string]string{"watched": "yes"}
	selected := &kueueconfig.LocalQueueMetrics{Enable: true, LocalQueueSelector: &metav1.LabelSelector{MatchLabels: watched}}
	require.NotContains(t, scrape(selected, nil), "kueue_local_queue")
	require.Regexp(t, "(?s)kueue_local_queue_admitted_workloads_total.*kueue_local_queue_status", scrape(selected, watched))
}

func TestServesTheRestWithoutALeader(t *testing.T) {
	f := newFixture(t, everything())
	f.failure = apierrors.NewServiceUnavailable("no leader")
	require.Regexp(t, "(?s)go_goroutines.*kueue_build_info", f.scrape())
	f.registry.tally.Store(nil)
	require.Regexp(t, "(?s)go_goroutines.*kueue_build_info", f.scrape())
}
