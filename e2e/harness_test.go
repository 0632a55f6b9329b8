package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	// The tests build their own copy of sluice, so that they never run a stale one.
	sluiceBinary  = "../bin/e2e/sluice"
	kubectlBinary = "../bin/kubectl"
	etcdBinary    = "../bin/kubernetes/etcd"

	patience = time.Minute
	poll     = 20 * time.Millisecond
)

var onEtcd = flag.Bool("etcd", false, "give each server an etcd, in place of its file")

func TestMain(m *testing.M) {
	if _, err := os.Stat(kubectlBinary); err != nil {
		fmt.Fprintln(os.Stderr, "kubectl is missing: run `make bin/kubectl`, or `make test`")
		os.Exit(1)
	}
	if err := lab.BuildSluice(context.Background(), sluiceBinary); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// server is a Sluice of one test's own.
type server struct {
	*lab.Sluice
	*kubectl.Client
	t   *testing.T
	dir string
	// ownStorage exempts it from -etcd. Otherwise etcd is the one that it got.
	ownStorage bool
	etcd       *lab.Etcd
}

func serve(t *testing.T, flags ...string) *server {
	s := &server{t: t, dir: t.TempDir()}
	s.start(flags...)
	return s
}

func (s *server) start(flags ...string) {
	if *onEtcd && !s.ownStorage {
		// A test that removes the data directory wants the data lost.
		if _, err := os.Stat(filepath.Join(s.dir, "data")); err != nil || s.etcd == nil {
			s.etcd = startEtcd(s.t)
		}
		flags = append([]string{"--etcd-servers", s.etcd.Servers()}, flags...)
	}
	started, err := lab.StartSluice(s.t.Context(), sluiceBinary, s.dir, flags...)
	require.NoError(s.t, err)
	s.adopt(started)
}

func (s *server) adopt(started *lab.Sluice) {
	s.Sluice, s.Client = started, kubectl.New(s.t, kubectlBinary, started.Kubeconfig)
	s.t.Cleanup(func() {
		started.Kill()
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

func (s *server) awaitAdmitted(name string) {
	s.t.Helper()
	s.Kubectl("wait", "--for=condition=Admitted", "--timeout=1m", "workload/"+name)
}

func (s *server) finish(name string) {
	s.t.Helper()
	s.Kubectl("patch", "workload", name, "--subresource=status", "-p", `{"status":{"conditions":[`+condition("Finished", "True", "Succeeded")+`]}}`)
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
