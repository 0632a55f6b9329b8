package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

func smallWorkloadIn(namespace, name string) string {
	return workload(name+", namespace: "+namespace, "1")
}

func TestConcurrentWorkloadsMeetTheirQuotaExactly(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for i := range 5 {
		s.Apply(namespace(fmt.Sprintf("name: a%d, labels: {team: a}", i)))
	}
	s.Apply(clusterQuota("team", ofTeam, "hard: {count/workloads.kueue.x-k8s.io: 60}"))
	const total = `{.status.total.used.count/workloads\.kueue\.x-k8s\.io}`
	s.Await("clusterresourcequota/team", total, "0")

	client := kubernetes.NewForConfigOrDie(s.Config).RESTClient()
	var all sync.WaitGroup
	codes := make([]int, 100)
	for i := range codes {
		all.Go(func() {
			client.Post().AbsPath("/apis/kueue.x-k8s.io/v1beta2/namespaces", fmt.Sprint("a", i%5), "workloads").
				SetHeader("Content-Type", "application/yaml").Body([]byte(workload(fmt.Sprint("w", i), "1"))).Do(t.Context()).StatusCode(&codes[i])
		})
	}
	all.Wait()
	answers := map[int]int{}
	for _, code := range codes {
		answers[code]++
	}
	require.Equal(t, map[int]int{http.StatusCreated: 60, http.StatusForbidden: 40}, answers)

	// The manifests come before the ledger, and are counted even above the limit.
	file := filepath.Join(t.TempDir(), "workload.yaml")
	require.NoError(t, os.WriteFile(file, []byte(smallWorkloadIn("a0", "declared")), 0o600))
	s.crash("--manifests", file)
	s.Await("clusterresourcequota/team", total, "61")
	require.Contains(t, s.Refused(smallWorkloadIn("a0", "more"), "create", "-f", "-"), `workloads.kueue.x-k8s.io "more" is forbidden: exceeded quota: team`)
	s.Apply(smallWorkloadIn(metav1.NamespaceDefault, "outside"))
	s.Kubectl("delete", "namespace", "a0", "a1", "a2", "a3")
	s.Apply(smallWorkloadIn("a4", "more"))
}

func TestStandaloneResourceQuota(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Kubectl("create", "quota", "waiting", "--hard=sluice.dev/pending-workloads=1,limits.cpu=2")
	s.Await("quota/waiting", "{.status.hard.limits\\.cpu}", "2")
	s.Pipe(workload("dry", "1"), "create", "--dry-run=server", "-f", "-")
	s.Apply(workload("first", "1"), manifest("Workload", "name: inactive", "active: false, podSets: ["+podSet("", "1")+"]"))
	const refusal = "exceeded quota: waiting, requested: sluice.dev/pending-workloads=1"
	require.Contains(t, s.Refused(workload("second", "1"), "create", "-f", "-"), refusal)
	require.Contains(t, s.Refused("", "patch", "workload/inactive", "--type=merge", "-p", `{"spec":{"active":true}}`), refusal)
	s.Await("quota/waiting", `{.status.used.sluice\.dev/pending-workloads}`, "1")
	require.Regexp(t, `waiting +sluice.dev/pending-workloads: 1/1 +limits.cpu: 0/2 `, s.Kubectl("get", "quota"))
	require.Contains(t, s.Warned("", "create", "quota", "unserved", "--hard=secrets=1"), "secrets")
}

func TestAStandaloneClaimCannotGrowPastItsQuota(t *testing.T) {
	t.Parallel()
	claim := func(size string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {resources: {requests: {storage: " + size + "}}}}"
	}
	s := serve(t)
	s.Kubectl("create", "quota", "disks", "--hard=requests.storage=2Gi")
	s.Await("quota/disks", `{.status.used.requests\.storage}`, "0")
	s.Apply(claim("1Gi"))
	require.Contains(t, s.Refused(claim("3Gi"), "apply", "-f", "-"), "requested: requests.storage=2Gi, used: requests.storage=1Gi")
	s.Apply(claim("2Gi"))
}
