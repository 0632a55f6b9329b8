package attached

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// A tenant may run three pods in its two namespaces. Its queue has 3 CPUs on two nodes that are always there, and then
// 2 CPUs on a node group.
const tenantWithTwoFlavors = `
{apiVersion: v1, kind: Namespace, metadata: {name: together, labels: {tenant: together}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: together-too, labels: {tenant: together}}}
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: together}
spec: {selector: {labels: {matchLabels: {tenant: together}}}, quota: {hard: {pods: 3}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: fixed, annotations: {sluice.dev/node-fit: "true"}}
spec: {nodeLabels: {test: fixed}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: together}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - {name: fixed, resources: [{name: cpu, nominalQuota: 3}]}
    - {name: together, resources: [{name: cpu, nominalQuota: 2}]}
  admissionChecksStrategy: {admissionChecks: [{name: nodes, onFlavors: [together]}]}`

// useEveryFeatureTogether has tenant quota, node fit, scale-up and preemption decide about the same Jobs, and kills
// Sluice in the middle of the last two.
func useEveryFeatureTogether(c cloud) {
	const tenant, used = "clusterresourcequota/together", "{.status.total.used.pods} of {.status.total.hard.pods}"
	other := c.in("together-too")
	c.Apply(tenantWithTwoFlavors)
	other.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: together}}")
	for _, name := range []string{"fixed-a", "fixed-b"} {
		c.Apply(fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {test: fixed}}, status: {capacity: {cpu: 1500m, pods: 110}}}", name))
		c.Await("node/"+name, "{.status.conditions[0].status}{.spec.taints}", "True")
	}
	c.Await(tenant, used, "0 of 3")
	join := c.hold()

	low := c.submitJob("low", withJobPods(2), withJobCPU("1"))
	lowPods := c.awaitRunningOn("fixed-", low)
	// The first flavor has quota for one more CPU, but on no one node. So this needs the group.
	spill := c.submitJob("spill", withJobCPU("1"))
	c.awaitCheck(spill, "Waiting for 1 node of group together")
	// The second flavor has room for this, and the tenant has none: a pod that waits for its node counts.
	extra := other.submitJob("extra", withJobCPU("1"))
	other.awaitJobWorkload(extra, waitsBecause("ClusterResourceQuota together lacks room, pods: 1 more needed"))

	c.attach(autoscalerFlag(c.t, hasty))
	join()
	spillPods := c.awaitRunningOn("together-", spill)
	c.Await(tenant, used, "3 of 3")
	assert.Equal(c.t, lowPods, c.awaitRunningOn("fixed-", low), "a restart stops nothing")

	// This needs all that low has: its quota, its nodes, and its part of the tenant's limit.
	stop := c.holdPod(lowPods[0])
	urgent := c.submitJob("urgent", withJobPods(2), withJobCPU("1200m"), withJobLabel(jobs.PriorityClassLabel, "urgent"))
	c.awaitJobWorkload(low, hasCondition(kueue.WorkloadPreempted))
	c.awaitRunning(batchv1.JobNameLabel+"=low", 0)

	c.attach(autoscalerFlag(c.t, hasty))
	c.awaitJobWorkload(urgent, waitsBecause("Pending the preemption of 1 workload"))
	require.True(c.t, *c.currentJob("urgent").Spec.Suspend)
	stop()
	c.awaitRunningOn("fixed-", urgent)
	c.Await(tenant, used, "3 of 3")
	require.True(c.t, *other.currentJob("extra").Spec.Suspend)

	// With a higher limit, extra shares the new node, and low comes back once its nodes are free.
	c.Kubectl("patch", tenant, "--type=merge", "-p", `{"spec":{"quota":{"hard":{"pods":6}}}}`)
	extraPods := other.awaitRunningOn("together-", extra)
	c.endJob("urgent", 2)
	c.awaitRunningOn("fixed-", low)
	evictions := c.awaitJobWorkload(low, hasCondition(kueue.WorkloadAdmitted)).Status.SchedulingStats.Evictions
	assert.Equal(c.t, []kueue.WorkloadSchedulingStatsEviction{{Reason: kueue.WorkloadEvictedByPreemption, Count: 1}}, evictions)
	assert.Equal(c.t, spillPods, c.awaitRunningOn("together-", spill), "nobody else was disturbed")

	other.exitPod(extraPods[0], 0)
	c.endJob("spill", 1)
	c.endJob("low", 2)
	c.awaitEmpty("together", 1)
	c.Await(tenant, used, "0 of 6")
	c.Await("clusterqueue/together", "{.status.pendingWorkloads} {.status.reservingWorkloads}", "0 0")
	assert.NotContains(c.t, c.Kubectl("get", "events")+other.Kubectl("get", "events"), "exceeded quota", "no pod of an admitted Job was refused")
}

// awaitRunningOn returns the names of a Job's Pods, once all run. Their nodes' names must have the prefix.
func (c *cluster) awaitRunningOn(prefix string, job *batchv1.Job) (names []string) {
	c.t.Helper()
	for _, pod := range c.awaitRunning(batchv1.JobNameLabel+"="+job.Name, int(*job.Spec.Parallelism)) {
		assert.True(c.t, strings.HasPrefix(pod.Spec.NodeName, prefix), "%s runs on %s", pod.Name, pod.Spec.NodeName)
		names = append(names, pod.Name)
	}
	return names
}
