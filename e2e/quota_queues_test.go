package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tenantOf is a namespace with a LocalQueue q, under a ClusterResourceQuota of its own name.
func tenantOf(name, hard string) string {
	return fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {tenant: %[1]s}}}
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: %[1]s}
spec: {selector: {labels: {matchLabels: {tenant: %[1]s}}}, quota: {hard: {%[2]s}}}
---
`, name, hard) + manifest("LocalQueue", "name: q, namespace: "+name, "clusterQueue: q")
}

// gangIn has pods of one CPU.
func gangIn(namespace, name string, priority int, counts string) string {
	return manifest("Workload", fmt.Sprintf("name: %s, namespace: %s", name, namespace),
		fmt.Sprintf("queueName: q, priority: %d, podSets: [%s]", priority, podSet("name: main, "+counts+", ", "1")))
}

func (s *server) in(namespace string) *server {
	inside := *s
	inside.Client = s.With("--namespace", namespace)
	return &inside
}

func TestQueuesKnowTenantQuotas(t *testing.T) {
	t.Parallel()
	const (
		usedCPU = `{.status.total.used.requests\.cpu}`
		evicted = `{.status.conditions[?(@.type=="Evicted")].status}`
		short   = "ClusterResourceQuota a lacks room, requests.cpu: 1 more needed"
	)
	s := serve(t)
	s.Apply(flavor("f"), queues("queueingStrategy: StrictFIFO, preemption: {withinClusterQueue: LowerPriority}, "+cpuQuota("6")),
		tenantOf("a", "requests.cpu: 3"), tenantOf("b", "sluice.dev/admitted-workloads: 2"))

	// The queue would evict for the first in line, and would let nobody pass it.
	s.Apply(gangIn("b", "low", 0, "count: 4"))
	s.in("b").awaitAdmitted("low")
	s.Apply(gangIn("a", "four", 10, "count: 4"), gangIn("b", "behind", 0, "count: 1"), gangIn("b", "third", 0, "count: 1"))
	s.in("b").awaitAdmitted("behind")
	s.in("a").Await("workload/four", waitMessage, short)
	s.in("b").Await("workload/third", waitMessage, "ClusterResourceQuota b lacks room, sluice.dev/admitted-workloads: 1 more needed")
	require.Empty(t, s.in("b").Field("workload/low", evicted))

	// Once its quota has room, it has the queue's usual rights.
	s.Kubectl("patch", "clusterresourcequota", "a", "--type=merge", "-p", `{"spec":{"quota":{"hard":{"requests.cpu":"4"}}}}`)
	s.in("b").Await("workload/low", evicted, "True")
	s.in("b").Kubectl("delete", "workload", "low", "third")
	s.in("a").awaitAdmitted("four")
	s.Await("clusterresourcequota/a", usedCPU, "4")

	// What was admitted is charged again before anything is decided.
	s.crash()
	s.Apply(gangIn("a", "one", 0, "count: 1"))
	s.in("a").Await("workload/one", waitMessage, short)

	// A victim that the queue needs anyway makes room in its own tenant's quota too.
	s.in("b").Kubectl("delete", "workload", "behind")
	s.Apply(gangIn("a", "urgent", 20, "count: 3"))
	s.in("a").Await("workload/four", evicted, "True")
	s.in("a").Kubectl("delete", "workload", "four", "one")
	s.in("a").awaitAdmitted("urgent")

	// A partial admission takes what the quota leaves, and leaving the tenant lifts the limit.
	s.Apply(gangIn("a", "elastic", 0, "count: 3, minCount: 1"), gangIn("a", "last", 0, "count: 1"))
	s.in("a").Await("workload/elastic", "{.status.admission.podSetAssignments[0].count}", "1")
	s.in("a").Await("workload/last", waitMessage, short)
	s.Kubectl("label", "namespace", "a", "tenant-")
	s.in("a").awaitAdmitted("last")
	s.Await("clusterresourcequota/a", usedCPU, "0")
}

func TestATotalIsWrittenEvenIfItsPartsAreTooLarge(t *testing.T) {
	t.Parallel()
	limits := []string{"pods: 1"}
	for i := range 500 {
		limits = append(limits, fmt.Sprintf("requests.%s.example.com/device-%d: 1", strings.Repeat("x", 60), i))
	}
	s := serve(t)
	s.Apply(tenantOf("a", strings.Join(limits, ", ")))
	s.Await("clusterresourcequota/a", "{.status.namespaces[*].namespace}", "a")
	var namespaces []string
	for i := range 20 {
		namespaces = append(namespaces, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: a%d, labels: {tenant: a}}}\n", i))
	}
	s.Apply(namespaces...)
	s.Await("clusterresourcequota/a", "{.status.total.used.pods}{.status.namespaces}", "0")
	s.Await("events", `{.items[?(@.reason=="StatusTooLarge")].involvedObject.name}`, "a")
}
