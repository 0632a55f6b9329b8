package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

func waitsBecause(reason string) func(*kueue.Workload) bool {
	return func(w *kueue.Workload) bool {
		return lacksQuota(w) && strings.Contains(meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved).Message, reason)
	}
}

// holdsAJobBack needs a quota of 5 pods on the namespace, and used to be the path of what it has used.
func (c *cluster) holdsAJobBack(quota, object, used string) {
	c.jobQueue("main", 100, "")
	c.Await(object, used, "0")
	for _, name := range []string{"other-1", "other-2"} {
		pod := queuedPod(name)
		pod.Labels = nil
		c.createPods(pod)
	}
	c.Await(object, used, "2")

	job := c.submitJob("four", withJobPods(4))
	c.awaitJobWorkload(job, waitsBecause(quota+" lacks room, pods: 1 more needed"))
	require.True(c.t, *c.currentJob("four").Spec.Suspend)
	pods, err := c.kube.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: batchv1.JobNameLabel})
	require.NoError(c.t, err)
	require.Empty(c.t, pods.Items)

	// If its pods counted beside its reservation, they would be refused.
	c.exitPod("other-1", 0)
	c.awaitRunning(batchv1.JobNameLabel, 4)
	c.Await(object, used, "5")
	require.NotContains(c.t, c.Kubectl("get", "events"), "FailedCreate")
}

func TestAJobWaitsForRoomInItsClusterResourceQuota(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	// kubectl can learn of this group later than of Kueue's.
	c.eventually(func(t *assert.CollectT) {
		_, _, err := c.Try("", "get", "clusterresourcequotas")
		assert.NoError(t, err)
	})
	c.Apply(fmt.Sprintf(`
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: %[1]s}
spec:
  selector: {labels: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}
  quota: {hard: {pods: 5}}`, c.namespace))
	object, used := "clusterresourcequota/"+c.namespace, "{.status.total.used.pods}"
	c.holdsAJobBack("ClusterResourceQuota "+c.namespace, object, used)

	// Pods that are queued themselves count from their creation on, so a full quota still lets them start.
	c.Kubectl("delete", "job", "four")
	c.Await(object, used, "1")
	c.createPods(groupPod("group-1", 3), groupPod("group-2", 3), queuedPod("single"), groupPod("group-3", 3))
	c.awaitRunning("", 5)
	c.Await(object, used, "5")
}

func TestAJobWaitsForRoomInItsResourceQuota(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.Kubectl("create", "quota", "own", "--hard=pods=5,sluice.dev/pending-workloads=9,sluice.dev/admitted-workloads=9")
	c.holdsAJobBack("ResourceQuota "+c.namespace+"/own", "resourcequota/own", "{.status.used.pods}")
	c.Await("resourcequota/own", "{.status.used}", `{"pods":"5","sluice.dev/admitted-workloads":"1","sluice.dev/pending-workloads":"0"}`)
}

func TestAPreemptorTakesItsVictimsPlaceInTheQuota(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.podQueues(1)
	c.Kubectl("create", "quota", "own", "--hard=pods=1")
	c.Await("resourcequota/own", "{.status.used.pods}", "0")
	low := c.submitJob("low")
	c.awaitJobPod("low")
	c.submitJob("high", withJobLabel(jobs.PriorityClassLabel, c.namespace))
	c.awaitJobPod("high")
	require.EqualValues(t, 1, c.awaitJobWorkload(low, lacksQuota).Status.SchedulingStats.Evictions[0].Count)
}

func aJobsReplacementsCannotPassTheLimit(c *cluster) {
	c = c.team("orphans", 1, "pods=1")[0]
	c.jobQueue("main", 9, "")
	c.submitJob("job")
	// The Job controller lets go of a Pod that has lost its labels, and replaces it.
	require.NoError(c.t, c.patchPod(c.awaitJobPod("job").Name, `{"metadata":{"labels":null,"ownerReferences":null}}`))
	c.awaitUsed("orphans", "pods=2")
	replacement := idlePod("replacement", "10m")
	replacement.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(c.currentJob("job"), batchv1.SchemeGroupVersion.WithKind("Job"))}
	c.requireRefusal(c.dryRunPod(replacement), "requested: pods=1, used: pods=1, limited: pods=1")
	require.Equal(c.t, 1, countPods([]*cluster{c}))
}

func aRestartLetsNoRefusedJobIn(c *cluster) {
	const pending = `{.status.used.sluice\.dev/pending-workloads}`
	c = c.createNamespace(metav1.ObjectMeta{Name: "line"})
	c.jobQueue("main", 1, "")
	c.Kubectl("create", "quota", "line", "--hard=sluice.dev/pending-workloads=1")
	c.Await("quota/line", pending, "0")
	c.submitJob("running")
	pod := c.awaitJobPod("running")
	c.awaitJobWorkload(c.submitJob("waiting"), lacksQuota)
	refused := c.submitJob("refused")
	c.awaitJobEvent("refused", "exceeded quota: line")

	// Its own retries would come too late for the test.
	c.startFully("--rate-limiter-base-delay=10m")
	workloads, err := c.workloadsOfJob(refused)
	require.NoError(c.t, err)
	require.Empty(c.t, workloads)
	c.exitPod(pod.Name, 0)
	c.awaitJobWorkload(refused, lacksQuota)
	c.startFully()
}

// aRunningJobIsAdoptedAboveTheLimit wipes Sluice's data.
func aRunningJobIsAdoptedAboveTheLimit(c *cluster) {
	c = c.in("line")
	c.awaitJobPod("waiting")
	c.Kubectl("patch", "quota", "line", "-p", `{"spec":{"hard":{"sluice.dev/pending-workloads":0}}}`)
	c.sluice.Kill()
	require.NoError(c.t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.startFully()
	c.awaitJobWorkload(c.currentJob("waiting"), hasCondition(kueue.WorkloadAdmitted))
	c.awaitNoJobWorkload(c.currentJob("refused"))
}
