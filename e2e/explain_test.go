package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"sluice.dev/sluice/apis/v1alpha1"
)

// advise runs explain or try, and returns what it printed on both streams.
func (s *server) advise(status int, input string, args ...string) string {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), sluiceBinary, args...)
	command.Env, command.Stdin = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig), strings.NewReader(input)
	output, _ := command.CombinedOutput()
	require.Equal(s.t, status, command.ProcessState.ExitCode(), "sluice %q: %s", args, output)
	return string(output)
}

func (s *server) try(status int, documents ...string) string {
	s.t.Helper()
	return s.advise(status, strings.Join(documents, "---\n"), "try", "-f", "-")
}

func (s *server) outlook(args ...string) v1alpha1.Outlook {
	s.t.Helper()
	var explanation v1alpha1.Explanation
	require.NoError(s.t, json.Unmarshal([]byte(s.advise(0, "", append([]string{"explain", "-o", "json"}, args...)...)), &explanation))
	return explanation.Status
}

// follow has a shell run the printed line of kubectl that has some words.
func (s *server) follow(advice, words string) {
	s.t.Helper()
	at := strings.Index(advice, "kubectl "+words)
	require.NotEqual(s.t, -1, at, advice)
	line, _, _ := strings.Cut(advice[at:], "\n")
	command := exec.CommandContext(s.t.Context(), "sh", "-c", filepath.Dir(kubectlBinary)+"/"+line)
	command.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig)
	output, err := command.CombinedOutput()
	require.NoError(s.t, err, "%s: %s", line, output)
}

func timedWorkload(name, cpu, fields string) string {
	return manifest("Workload", "name: "+name, fields+", queueName: q, podSets: ["+podSet("name: main, ", cpu)+"]")
}

func TestExplain(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("4")), timedWorkload("runs", "3", "maximumExecutionTimeSeconds: 3600"))
	s.awaitAdmitted("runs")
	s.Apply(workload("waits", "2"), workload("huge", "5"))
	s.Await("workload/huge", `{.status.conditions[?(@.type=="QuotaReserved")].status}`, "False")

	admitted, err := time.Parse(time.RFC3339, s.Field("workload/runs", `{.status.conditions[?(@.type=="Admitted")].lastTransitionTime}`))
	require.NoError(t, err)
	require.Equal(t, admitted.Add(time.Hour), s.outlook("waits").Estimate.Start.UTC())
	require.Equal(t, v1alpha1.OutcomeNever, s.outlook("huge").Outcome)
	require.Regexp(t, `waits +Waiting +1 +\d+m +It needs 2 cpu and can have 1 now`, s.Kubectl("get", "explanation", "waits"))
	require.Contains(t, s.Kubectl("explain", "explanations.status.estimate"), "when the Workload gets its quota")
	require.Contains(t, s.Refused("", "get", "explanation", "nonesuch"), `workloads.kueue.x-k8s.io "nonesuch" not found`)

	advice := s.advise(0, "", "explain", "waits")
	require.Regexp(t, `(?s)^waits is waiting.*Position +1 of 2.*cpu +2 +1 +3 +4 +4.*In its way.*runs +q.*does not preempt`, advice)
	s.follow(advice, "patch clusterqueues")
	s.awaitAdmitted("waits")
	require.Contains(t, s.advise(0, "", "explain", "waits"), "waits is admitted")
}

func TestTry(t *testing.T) {
	t.Parallel()
	const policy = "preemption: {withinClusterQueue: LowerPriority}, "
	s := serve(t)
	s.Apply(flavor("f"), queues(policy+cpuQuota("4")), workload("runs", "3"))
	s.awaitAdmitted("runs")
	s.Apply(workload("waits", "2"))
	s.Await("workload/waits", `{.status.conditions[?(@.type=="QuotaReserved")].status}`, "False")
	versions := func() string {
		return s.Kubectl("get", "workloads,clusterqueues", "-o", "jsonpath={.items[*].metadata['name','generation']} {.items[*].status.admission}")
	}
	before := versions()

	require.Regexp(t, `(?s)workload/w would be admitted now.*Flavor +f \(1 pod, 1 cpu\)`, s.try(0, v1beta1(workload("w", "1"))))
	require.Regexp(t, `(?s)after evicting others.*Evicts.*runs +q`, s.try(3, timedWorkload("w", "4", "priority: 1")))
	require.Contains(t, s.try(4, workload("w", "1"), workload("second", "1")), "workload/second would wait")
	require.Contains(t, s.try(5, workload("w", "5")), "would never start")
	require.Regexp(t, `(?s)admit 1 and evict 0.*waits +q`, s.try(0, queues(cpuQuota("5"))))
	require.Regexp(t, `(?s)admit 0 and evict 1.*runs +q.*its ClusterQueue is stopped`, s.try(3, queues("stopPolicy: HoldAndDrain, "+cpuQuota("4"))))
	s.try(0, queues(cpuQuota("10")), strings.Replace(workload("w-", "5"), "name:", "generateName:", 1))
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j, labels: {kueue.x-k8s.io/queue-name: q}}, " +
		"spec: {parallelism: 2, template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}}\n"
	require.Regexp(t, `(?s)ConfigMap of v1 is not tried.*has no Jobs.*job/j would wait.*Run 1 pod instead of 2`,
		s.try(4, "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\n", job))

	// As Windows saves it.
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(bytes.ReplaceAll([]byte("# Mine\n---\n"+workload("w", "1")), []byte("\n"), []byte("\r\n")))
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "my job.yaml")
	require.NoError(t, os.WriteFile(file, saved, 0o600))
	require.Contains(t, s.advise(0, "", "try", "-f", file, "-o", "yaml"), "outcome: Admitted")

	for input, want := range map[string]string{
		"":                                     "has no Workload, Job",
		workload("runs", "1"):                  "already exists; rename it",
		workload("w", "-1"):                    "document 1: it would be refused",
		queues("strategy: StrictFIFO"):         `document 1: strict decoding error: unknown field "spec.strategy"`,
		queues(cpuQuota("-1")):                 "nominalQuota",
		queues(cpuQuota(`"1e-999999999"`)):     "nominalQuota",
		flavor("f") + "---\n" + flavor("f"):    "document 2: ResourceFlavor f is there twice",
		strings.Replace(job, "queue-", "", 1):  "give it the label kueue.x-k8s.io/queue-name",
		strings.Replace(job, "para", "par", 1): `unknown field "spec.parllelism"`,
	} {
		require.Contains(t, s.try(1, input), want)
	}
	require.Equal(t, before, versions())
}

func TestAdviceForTenants(t *testing.T) {
	t.Parallel()
	const usedCPU = `{.status.total.used.requests\.cpu}`
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("6")), tenantOf("mine", "requests.cpu: 3"), tenantOf("classified", "requests.cpu: 9"))
	s.Apply(gangIn("classified", "secret", 0, "count: 3"), gangIn("mine", "first", 0, "count: 1"))
	s.in("mine").awaitAdmitted("first")
	ada := s.addUser("ada", "--namespace=mine")

	// Were the first reserved in the real ledger, the second would not fit.
	for range 2 {
		ada.try(0, gangIn("mine", "second", 0, "count: 2"))
	}
	s.Apply(gangIn("mine", "second", 0, "count: 2"), gangIn("mine", "third", 0, "count: 1"))
	s.Await("clusterresourcequota/mine", usedCPU, "3")
	s.in("mine").Await("workload/third", `{.status.conditions[?(@.type=="QuotaReserved")].status}`, "False")

	for _, answer := range []string{
		ada.advise(0, "", "explain", "third", "-n", "mine", "-o", "yaml"),
		ada.advise(4, gangIn("mine", "fourth", 0, "count: 3"), "try", "-f", "-", "-o", "yaml"),
		ada.advise(3, manifest("ClusterQueue", "name: q", "stopPolicy: HoldAndDrain"), "try", "-f", "-", "-n", "mine", "-o", "yaml"),
	} {
		require.Contains(t, answer, "name: first")
		require.Contains(t, answer, `cpu: "3"`)
		require.NotRegexp(t, "secret|classified", answer)
	}
	require.Contains(t, ada.try(1, gangIn("mine", "urgent", 5, "count: 1")), "it would be refused")
	require.Contains(t, ada.try(1, gangIn("mine", "w", 0, "count: 1"), manifest("LocalQueue", "name: q, namespace: classified", "clusterQueue: q")), "may not create trials")

	advice := s.advise(0, "", "explain", "third", "-n", "mine")
	require.Regexp(t, `(?s)ClusterResourceQuota mine.*requests.cpu +1 +0 +3 +3 +3.*classified/secret`, advice)
	s.follow(advice, "patch clusterresourcequotas")
	s.follow(advice, "patch clusterqueues")
	s.in("mine").awaitAdmitted("third")
}

func TestRemediesHideOtherTenantsQuotas(t *testing.T) {
	t.Parallel()
	const reserved = `{.status.conditions[?(@.type=="QuotaReserved")].status}`
	s := serve(t)
	s.Apply(flavor("f"), queues("queueingStrategy: StrictFIFO, "+cpuQuota("4")), tenantOf("mine", "requests.cpu: 3"), tenantOf("classified", "requests.cpu: 9"))
	s.Apply(gangIn("classified", "runs", 0, "count: 3"))
	s.in("classified").awaitAdmitted("runs")
	s.Apply(gangIn("classified", "head", 0, "count: 4"))
	s.in("classified").Await("workload/head", reserved, "False")
	s.Apply(gangIn("mine", "behind", 0, "count: 1"))
	s.in("mine").Await("workload/behind", reserved, "False")

	// Now the head lacks its tenant's quota too.
	s.Apply(tenantOf("classified", "requests.cpu: 5"))
	s.Await("clusterresourcequota/classified", `{.status.total.hard.requests\.cpu}`, "5")
	ada := s.addUser("ada", "--namespace=mine")
	require.NotContains(t, ada.advise(0, "", "explain", "behind", "-n", "mine", "-o", "yaml"), "classified")
}
