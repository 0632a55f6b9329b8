package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	// The tests build their own copy of sluice, so that they never run a stale one.
	sluiceBinary  = "../bin/e2e/sluice"
	kubectlBinary = "../bin/kubectl"

	patience = time.Minute
	poll     = 20 * time.Millisecond
)

func TestMain(m *testing.M) {
	if _, err := os.Stat(kubectlBinary); err != nil {
		fmt.Fprintln(os.Stderr, "kubectl is missing: run `make bin/kubectl`, or `make test`")
		os.Exit(1)
	}
	if output, err := exec.Command("go", "build", "-o", sluiceBinary, "..").CombinedOutput(); err != nil { //nolint:noctx // No test has begun.
		fmt.Fprintf(os.Stderr, "building sluice: %v\n%s", err, output)
		os.Exit(1)
	}
	m.Run()
}

// server is a Sluice of one test's own.
type server struct {
	*lab.Sluice
	t   *testing.T
	dir string
}

func serve(t *testing.T, flags ...string) *server {
	s := &server{t: t, dir: t.TempDir()}
	s.start(flags...)
	return s
}

func (s *server) start(flags ...string) {
	started, err := lab.StartSluice(s.t.Context(), sluiceBinary, s.dir, flags...)
	require.NoError(s.t, err)
	s.Sluice = started
	s.t.Cleanup(func() {
		_ = started.Signal(os.Kill)
		if s.t.Failed() {
			s.t.Log(started.Output())
		}
	})
}

// crash is kill -9 and a restart.
func (s *server) crash(flags ...string) {
	require.Error(s.t, s.Signal(os.Kill))
	s.start(flags...)
}

// try runs kubectl, and returns its standard output and error.
func (s *server) try(input string, args ...string) (stdout, stderr string, err error) {
	command := exec.CommandContext(s.t.Context(), kubectlBinary, append([]string{"--kubeconfig", s.Kubeconfig, "--cache-dir", filepath.Join(s.dir, "cache")}, args...)...)
	var out, errOut bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

// kubectl must succeed without a warning.
func (s *server) kubectl(args ...string) string {
	s.t.Helper()
	return s.pipe("", args...)
}

// pipe is kubectl with input.
func (s *server) pipe(input string, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(input, args...)
	require.NoError(s.t, err, "kubectl %q: %s", args, stderr)
	require.NotContains(s.t, strings.ToLower(stderr), "warning", "kubectl %q", args)
	return stdout
}

// warned must succeed, and returns the warnings.
func (s *server) warned(input string, args ...string) string {
	s.t.Helper()
	_, stderr, err := s.try(input, args...)
	require.NoError(s.t, err, "kubectl %q: %s", args, stderr)
	return stderr
}

// refused must fail, and returns the error.
func (s *server) refused(input string, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(input, args...)
	require.Error(s.t, err, "kubectl %q: %s", args, stdout)
	return stderr
}

func (s *server) apply(documents ...string) {
	s.t.Helper()
	s.pipe(strings.Join(documents, "\n---\n"), "apply", "-f", "-")
}

func (s *server) field(object, path string) string {
	s.t.Helper()
	return s.kubectl("get", object, "-o", "jsonpath="+path)
}

// await waits until a JSONPath template of an object reads as wanted.
func (s *server) await(object, path, want string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		got, stderr, _ := s.try("", "get", object, "-o", "jsonpath="+path)
		assert.Equal(c, want, got, stderr)
	}, patience, poll, "%s %s", object, path)
}

func (s *server) awaitAdmitted(name string) {
	s.t.Helper()
	s.kubectl("wait", "--for=condition=Admitted", "--timeout=1m", "workload/"+name)
}

func (s *server) awaitGone(object string) {
	s.t.Helper()
	s.kubectl("wait", "--for=delete", "--timeout=1m", object)
}

func (s *server) finish(name string) {
	s.t.Helper()
	s.kubectl("patch", "workload", name, "--subresource=status", "-p", `{"status":{"conditions":[`+condition("Finished", "True", "Succeeded")+`]}}`)
}

const (
	waitMessage  = `{.status.conditions[?(@.type=="QuotaReserved")].message}`
	activeReason = `{.status.conditions[?(@.type=="Active")].reason}`
	counts       = `{.status.pendingWorkloads} {.status.reservingWorkloads} {.status.admittedWorkloads} {.status.flavorsUsage[0].resources[0].total}`
)

func condition(conditionType, status, reason string) string {
	return fmt.Sprintf(`{"type":%q,"status":%q,"reason":%q,"message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}`, conditionType, status, reason)
}

// manifest is an object of Kueue's group. Metadata and spec are the insides of YAML maps.
func manifest(kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: kueue.x-k8s.io/v1beta2\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
}

func v1beta1(manifest string) string { return strings.Replace(manifest, "v1beta2", "v1beta1", 1) }

func flavor(name string) string { return manifest("ResourceFlavor", "name: "+name, "") }

// cpuQuota is of the flavor f.
func cpuQuota(cpu string) string {
	return fmt.Sprintf("resourceGroups: [{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: %s}]}]}]", cpu)
}

// queues is a ClusterQueue and a LocalQueue, both named q.
func queues(spec string) string {
	return manifest("ClusterQueue", "name: q", "namespaceSelector: {}, "+spec) + "---\n" + manifest("LocalQueue", "name: q", "clusterQueue: q")
}

func podSet(fields, cpu string) string {
	return fmt.Sprintf("{%stemplate: {spec: {containers: [{name: main, resources: {requests: {cpu: %s}}}]}}}", fields, cpu)
}

func workload(name, cpu string) string {
	return manifest("Workload", "name: "+name, "queueName: q, podSets: ["+podSet("name: main, ", cpu)+"]")
}
