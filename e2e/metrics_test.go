package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// awaitSeries waits until /metrics has some lines, which are given without quotes and replica_role.
func (s *server) awaitSeries(want ...string) {
	s.t.Helper()
	shorten := strings.NewReplacer(`,replica_role="leader"`, "", `replica_role="leader",`, "", `"`, "")
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		text, stderr, err := s.Try("", "get", "--raw", "/metrics")
		require.NoError(c, err, stderr)
		text = shorten.Replace(text)
		for _, series := range want {
			name, _, _ := strings.Cut(series, "{")
			assert.Contains(c, regexp.MustCompile(`(?m)^`+name+`\{.*$`).FindAllString(text, -1), series)
		}
	}, patience, poll)
}

// requireKueuesShapes checks the name, type and labels of each series that claims to be Kueue's.
func (s *server) requireKueuesShapes() {
	s.t.Helper()
	list, err := os.ReadFile("../internal/metrics/testdata/kueue.txt")
	require.NoError(s.t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(s.Kubectl("get", "--raw", "/metrics")))
	require.NoError(s.t, err)
	for name, family := range families {
		if !strings.HasPrefix(name, "kueue_") {
			continue
		}
		for _, series := range family.Metric {
			var labels []string
			for _, label := range series.Label {
				labels = append(labels, label.GetName())
			}
			require.Regexp(s.t, `\n`+name+" "+strings.ToLower(family.GetType().String())+" "+strings.Join(labels, ",")+`\s`, string(list))
		}
	}
}

func TestMetricsFollowAQueue(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues("cohortName: c, "+cpuQuota("2")), workload("first", "1500m"), workload("second", "1"))
	s.awaitSeries(
		"kueue_cluster_queue_status{cluster_queue=q,status=active} 1",
		"kueue_pending_workloads{cluster_queue=q,status=active} 0",
		"kueue_pending_workloads{cluster_queue=q,status=inadmissible} 1",
		"kueue_admitted_active_workloads{cluster_queue=q} 1",
		"kueue_admitted_workloads_total{cluster_queue=q,priority_class=} 1",
		"kueue_local_queue_pending_workloads{name=q,namespace=default,status=inadmissible} 1",
		"kueue_local_queue_resource_usage{flavor=f,name=q,namespace=default,resource=cpu} 1.5",
		"kueue_cohort_subtree_quota{cohort=c,flavor=f,resource=cpu} 2",
		"kueue_cohort_subtree_resource_reservations{cohort=c,flavor=f,resource=cpu} 1.5",
	)
	s.finish("first")
	s.awaitSeries(
		"kueue_admission_attempts_total{result=success} 2",
		"kueue_finished_workloads_total{cluster_queue=q,priority_class=} 1",
		"kueue_admission_wait_time_seconds_count{cluster_queue=q,priority_class=} 2",
		"kueue_cohort_subtree_admitted_workloads_total{cohort=c,priority_class=} 2",
	)
	s.requireKueuesShapes()
	text := s.Kubectl("get", "--raw", "/metrics")
	for _, series := range []string{
		`kueue_build_info\{.*git_version="v0\.\d+\.\d+\+sluice"`, `sluice_storage_commit_duration_seconds_count [1-9]`, `sluice_storage_watchers [1-9]`,
		`apiserver_request_total\{`, `process_resident_memory_bytes `,
	} {
		require.True(t, regexp.MustCompile(`(?m)^`+series).MatchString(text), series)
	}
	require.False(t, strings.Contains(text, "kueue_cluster_queue_nominal_quota"), "it is off by default")

	s.crash()
	s.awaitSeries("kueue_finished_workloads{cluster_queue=q} 1", "kueue_admitted_active_workloads{cluster_queue=q} 1")
	require.Empty(t, regexp.MustCompile(`kueue_\w+_workloads_total.*`).FindAllString(s.Kubectl("get", "--raw", "/metrics"), -1), "counted again")

	s.Apply(workload("third", "1"))
	s.awaitSeries("kueue_admitted_workloads_total{cluster_queue=q,priority_class=} 1")
	s.Kubectl("delete", "cq/q", "--wait=false")
	s.awaitSeries("kueue_cluster_queue_status{cluster_queue=q,status=terminating} 1")
	s.Kubectl("delete", "workloads,localqueues", "--all")
	s.AwaitGone("cq/q")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		text, stderr, err := s.Try("", "get", "--raw", "/metrics")
		require.NoError(c, err, stderr)
		assert.Empty(c, regexp.MustCompile(`kueue_.*="[qc]".*`).FindAllString(text, -1))
	}, patience, poll)
}

func TestMetricsNameThePreemptor(t *testing.T) {
	t.Parallel()
	s := serve(t)
	lender := manifest("ClusterQueue", "name: lender", "cohortName: c, namespaceSelector: {}, preemption: {reclaimWithinCohort: Any}, "+cpuQuota("1"))
	s.Apply(lender)
	s.Apply(flavor("f"), queues("cohortName: c, "+cpuQuota("0")), manifest("LocalQueue", "name: lender", "clusterQueue: lender"), workload("borrower", "1"))
	s.awaitAdmitted("borrower")
	s.Apply(manifest("Workload", "name: owner", "queueName: lender, podSets: ["+podSet("", "1")+"]"))
	s.awaitSeries(
		"kueue_preempted_workloads_total{preempting_cluster_queue=lender,reason=InCohortReclamation} 1",
		"kueue_evicted_workloads_total{cluster_queue=q,priority_class=,reason=Preempted,underlying_cause=} 1",
		"kueue_evicted_workloads_once_total{cluster_queue=q,detailed_reason=,priority_class=,reason=Preempted} 1",
	)
	s.requireKueuesShapes()
}

func TestMetricsFollowTheConfiguration(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
metrics:
  enableClusterQueueResources: true
  localQueueMetrics: {enable: true, localQueueSelector: {matchLabels: {watched: "yes"}}}
`), 0o600))
	s := serve(t, "--config", file)
	s.Apply(flavor("f"), manifest("Cohort", "name: c", cpuQuota("3")), queues("cohortName: c, "+cpuQuota("1")), workload("w", "2"))
	s.awaitSeries(
		"kueue_cluster_queue_nominal_quota{cluster_queue=q,cohort=c,flavor=f,resource=cpu} 1",
		"kueue_cluster_queue_borrowing_limit{cluster_queue=q,cohort=c,flavor=f,resource=cpu} +Inf",
		"kueue_cluster_queue_resource_usage{cluster_queue=q,cohort=c,flavor=f,resource=cpu} 2",
		"kueue_cohort_subtree_quota{cohort=c,flavor=f,resource=cpu} 4",
		"kueue_cluster_queue_weighted_share{cluster_queue=q,cohort=c} 250",
		"kueue_cohort_weighted_share{cohort=c} 0",
	)
	require.False(t, strings.Contains(s.Kubectl("get", "--raw", "/metrics"), "kueue_local_queue"), "no LocalQueue is selected")
	s.Kubectl("label", "lq/q", "watched=yes")
	s.awaitSeries("kueue_local_queue_admitted_active_workloads{name=q,namespace=default} 1")
	s.requireKueuesShapes()
}

func TestHealthChecksNameTheirParts(t *testing.T) {
	t.Parallel()
	s := serve(t)
	anonymous := discovery.NewDiscoveryClientForConfigOrDie(rest.AnonymousClientConfig(s.Config)).RESTClient()
	for path, checks := range map[string][]string{"/healthz": {"storage"}, "/livez": {"storage"}, "/readyz": {"storage", "storage-writer", "leader"}} {
		report, err := anonymous.Get().AbsPath(path).Param("verbose", "").DoRaw(t.Context())
		require.NoError(t, err, "%s", report)
		for _, check := range checks {
			require.Contains(t, string(report), "[+]"+check+" ok\n", path)
			require.Equal(t, "ok", s.Kubectl("get", "--raw", path+"/"+check))
		}
	}
}
