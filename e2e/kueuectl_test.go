package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/probe"
)

// kueuectl links in all of Kueue's job integrations, and takes too long to build for `make test`.
var kueuectlBinary = flag.String("kueuectl", "", "the path of Kueue's kueuectl, without which its tests are skipped")

// kueuectl is Kueue's command-line client, pointed at a Sluice of one test's own.
type kueuectl struct {
	*server
	env []string
}

// serveKueuectl has kueuectl create the flavor f, and the ClusterQueue and LocalQueue q with 2 CPUs.
func serveKueuectl(t *testing.T) kueuectl {
	if *kueuectlBinary == "" {
		t.Skip("run `make test-kueuectl`")
	}
	t.Parallel()
	s := serve(t)
	// It hands some commands to the kubectl on PATH.
	tools, err := filepath.Abs(filepath.Dir(kubectlBinary))
	require.NoError(t, err)
	k := kueuectl{server: s, env: append(os.Environ(), "PATH="+tools, "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.dir, "cache"))}
	k.run("create resourceflavor f --node-labels pool=a --node-taints spot=true:PreferNoSchedule --tolerations gpu:NoSchedule")
	k.run("create clusterqueue q --cohort all --queuing-strategy StrictFIFO --nominal-quota f:cpu=2 --borrowing-limit f:cpu=1 --lending-limit f:cpu=1" +
		" --namespace-selector kubernetes.io/metadata.name=default --reclaim-within-cohort Any --preemption-within-cluster-queue LowerPriority")
	k.run("create localqueue q --clusterqueue q")
	return k
}

func (k kueuectl) attempt(line string) (stdout, stderr string, err error) {
	command := exec.CommandContext(k.t.Context(), *kueuectlBinary, strings.Fields(line)...)
	var out, errOut bytes.Buffer
	command.Env, command.Stdout, command.Stderr = k.env, &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

// run must succeed without a warning.
func (k kueuectl) run(line string) string {
	k.t.Helper()
	stdout, stderr, err := k.attempt(line)
	require.NoError(k.t, err, "kueuectl %s: %s", line, stderr)
	require.NotContains(k.t, strings.ToLower(stderr), "warning", "kueuectl %s", line)
	return stdout
}

// awaitRows waits until a list has just these rows. Their cells are joined by spaces, and those that are times are left out.
func (k kueuectl) awaitRows(line string, want ...string) {
	k.t.Helper()
	times := regexp.MustCompile(`( (\d+[ms])+)+$`)
	require.EventuallyWithT(k.t, func(c *assert.CollectT) {
		stdout, stderr, err := k.attempt(line)
		require.NoError(c, err, stderr)
		_, body, _ := strings.Cut(stdout, "\n")
		var rows []string
		for row := range strings.Lines(body) {
			rows = append(rows, times.ReplaceAllString(strings.Join(strings.Fields(row), " "), ""))
		}
		assert.Equal(c, want, rows)
	}, patience, poll, "kueuectl %s", line)
}

func TestKueuectlCreatesListsAndDescribes(t *testing.T) {
	k := serveKueuectl(t)
	k.Apply(workload("running", "2"))
	k.awaitAdmitted("running")
	k.Apply(workload("next", "1"), workload("last", "1"))
	k.run("create resourceflavor unstored --dry-run server")

	k.awaitRows("list resourceflavor", "f pool=a")
	k.awaitRows("list clusterqueue --active=true", "q all 2 1 true")
	k.awaitRows("list localqueue --clusterqueue q --all-namespaces", "default q q 2 1")
	k.awaitRows("list workload", "last q q PENDING 1", "next q q PENDING 0", "running q q ADMITTED")
	k.awaitRows("list workload --status admitted --field-selector metadata.name=running", "running q q ADMITTED")

	for object, want := range map[string]string{
		"resourceflavor f": `Effect:\s+PreferNoSchedule`, "clusterqueue q": `Admitted Workloads:\s+1`,
		"localqueue q": `Pending Workloads:\s+2`, "workload next": "insufficient unused quota for cpu",
	} {
		assert.Regexp(t, want, k.run("describe "+object))
	}

	_, stderr, err := k.attempt("create localqueue astray --clusterqueue missing")
	require.Error(t, err)
	assert.Contains(t, stderr, `"missing" not found`)

	k.run("delete workload running")
	k.awaitRows("list workload", "last q q ADMITTED", "next q q ADMITTED")
}

func TestKueuectlStopsAndResumes(t *testing.T) {
	const evicted = `{.status.conditions[?(@.type=="Evicted")].reason}`
	for _, c := range []struct{ object, reason string }{
		{"clusterqueue q", "ClusterQueueStopped"}, {"localqueue q", "LocalQueueStopped"}, {"workload w", "Deactivated"},
	} {
		t.Run(c.object, func(t *testing.T) {
			k := serveKueuectl(t)
			owner, err := probe.NewClient(k.Config, "default")
			require.NoError(t, err)
			k.Apply(workload("w", "2"))
			k.awaitAdmitted("w")

			k.run("stop " + c.object)
			k.Await("workload/w", evicted, c.reason)
			require.NoError(t, owner.Release(t.Context(), "w"))
			k.awaitRows("list workload --status admitted")

			k.run("resume " + c.object)
			k.awaitRows("list workload", "w q q ADMITTED")
		})
	}
}

func TestKueuectlHoldsAQueueAndKeepsWhatRuns(t *testing.T) {
	for _, kind := range []string{"clusterqueue", "localqueue"} {
		t.Run(kind, func(t *testing.T) {
			k := serveKueuectl(t)
			k.Apply(workload("running", "1"))
			k.awaitAdmitted("running")

			k.run(fmt.Sprintf("stop %s q --keep-already-running", kind))
			k.Await(kind+"/q", activeReason, "Stopped")
			k.Apply(workload("held", "1"))
			k.Await("workload/held", `{.status.conditions[?(@.type=="QuotaReserved")].status}`, "False")

			k.run(fmt.Sprintf("resume %s q", kind))
			k.awaitRows("list workload", "held q q ADMITTED", "running q q ADMITTED")
			assert.Empty(t, k.Field("workload/running", `{.status.conditions[?(@.type=="Evicted")]}`))
		})
	}
}
