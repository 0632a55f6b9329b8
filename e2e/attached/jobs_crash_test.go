package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

// jobLedger sees every write to the Jobs, in the host's order.
type jobLedger struct {
	lock    sync.Mutex
	running sets.Set[string]
	started []string
	stopped []string
	peak    int
}

func (c *cluster) keepJobLedger() *jobLedger {
	l := &jobLedger{running: sets.New[string]()}
	factory := informers.NewSharedInformerFactoryWithOptions(c.kube, 0, informers.WithNamespace(c.namespace))
	_, err := factory.Batch().V1().Jobs().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, now any) { l.note(old.(*batchv1.Job), now.(*batchv1.Job)) },
	})
	require.NoError(c.t, err)
	factory.Start(c.t.Context().Done())
	factory.WaitForCacheSync(c.t.Context().Done())
	return l
}

func (l *jobLedger) note(old, job *batchv1.Job) {
	l.lock.Lock()
	defer l.lock.Unlock()
	switch {
	case job.Status.Succeeded > 0:
		l.running.Delete(job.Name)
	case *old.Spec.Suspend && !*job.Spec.Suspend:
		l.started, l.peak = append(l.started, job.Name), max(l.peak, l.running.Insert(job.Name).Len())
	case !*old.Spec.Suspend && *job.Spec.Suspend:
		l.stopped = append(l.stopped, job.Name)
	}
}

// check fails unless just these Jobs have started, once each, within the quota, and none was stopped.
func (l *jobLedger) check(t assert.TestingT, started []string, quota int) {
	l.lock.Lock()
	defer l.lock.Unlock()
	assert.Equal(t, started, slices.Sorted(slices.Values(l.started)))
	assert.Empty(t, l.stopped)
	assert.Equal(t, quota, l.peak)
}

func TestJobsSurviveCrashes(t *testing.T) {
	t.Parallel()
	const total, quota = 200, 20
	c := ownCluster(t)
	c.jobQueue("main", quota, "")
	ledger, data, backup := c.keepJobLedger(), filepath.Join(c.dir, "data"), t.TempDir()

	// The names descend, so that a list's order is not the queue's.
	var names []string
	submit := func(n int) {
		for range n {
			names = append(names, c.submitJob(fmt.Sprintf("job-%03d", total-len(names))).Name)
		}
	}
	done := 0
	finish := func(n int) {
		for _, name := range names[done : done+n] {
			c.exitPod(c.awaitJobPod(name).Name, 0)
		}
		done += n
	}
	settled := func() {
		t.Helper()
		next := min(done+quota, len(names))
		c.eventually(func(collect *assert.CollectT) {
			ledger.check(collect, slices.Sorted(slices.Values(names[:next])), quota)
			queue, err := c.kueue.ClusterQueues().Get(t.Context(), c.namespace, metav1.GetOptions{})
			require.NoError(collect, err)
			assert.EqualValues(collect, next-done, queue.Status.AdmittedWorkloads)
			assert.EqualValues(collect, len(names)-next, queue.Status.PendingWorkloads)
		})
	}

	submit(total / 2)
	finish(10)
	c.attach()
	submit(total / 4)
	settled()

	finish(10)
	c.sluice.Kill()
	require.NoError(t, os.CopyFS(backup, os.DirFS(data)))
	c.attach()
	submit(total / 4)
	settled()

	t.Log("With the data wiped")
	finish(15)
	c.sluice.Kill()
	require.NoError(t, os.RemoveAll(data))
	c.attach()
	c.jobQueue("main", quota, "")
	settled()

	t.Log("With a copy in which Jobs run that are finished or gone, and Jobs wait that run")
	gone := c.currentJob(names[done-1])
	c.Kubectl("delete", "job", gone.Name)
	finish(15)
	c.sluice.Kill()
	require.NoError(t, os.RemoveAll(data))
	require.NoError(t, os.CopyFS(data, os.DirFS(backup)))
	c.attach()
	settled()
	c.awaitNoJobWorkload(gone)

	finish(total - done)
	settled()
	assert.Len(t, c.kubelet.Started(), total)
	assert.Empty(t, c.kubelet.Killed())
}

func TestJobSettings(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector: {matchLabels: {queued: "yes"}}
integrations: {frameworks: [batch/job, typo, ray.io/rayjob], labelKeysToCopy: [team]}
waitForPodsReady: {timeout: 10m}
objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: 0s}}`), 0o600))
	c := ownCluster(t, "--config", file)
	assert.Contains(t, c.sluice.Output(), "integrations.frameworks[typo]")
	assert.NotContains(t, c.sluice.Output(), "rayjob")
	c.jobQueue("main", 2, "")
	c.Kubectl("create", "namespace", "other")
	other := c.in("other")
	other.submitJob("unselected")
	other.awaitJobPod("unselected")

	// A Job that ran before its namespace was selected is stopped, and starts again in its turn.
	early := c.submitJob("early", withJobLabel("team", "red"))
	pod := c.awaitJobPod("early")
	c.Kubectl("label", "namespace", c.namespace, "queued=yes")
	w := c.awaitJobWorkload(early, hasCondition(kueue.WorkloadPodsReady))
	assert.Equal(t, "red", w.Labels["team"])
	assert.NotEqual(t, pod.UID, c.awaitJobPod("early").UID)

	c.eventually(func(collect *assert.CollectT) {
		job, err := c.tryJob(queuedJob("probe", withoutJobQueue), metav1.DryRunAll)
		require.NoError(collect, err)
		assert.True(collect, *job.Spec.Suspend)
	})
	unlabelled := c.submitJob("unlabelled", withoutJobQueue, func(job *batchv1.Job) { job.Finalizers = []string{"example.com/hold"} })
	assert.Empty(t, c.awaitJobWorkload(unlabelled, func(*kueue.Workload) bool { return true }).Spec.QueueName)
	assert.ErrorContains(t, c.patchJob("unlabelled", `{"spec":{"suspend":false}}`), "only Sluice may start")

	c.submitJob("brief", withJobLabel(jobs.MaxExecTimeLabel, "1"))
	c.eventually(func(collect *assert.CollectT) {
		_, err := c.kube.BatchV1().Jobs(c.namespace).Get(t.Context(), "brief", metav1.GetOptions{})
		assert.True(collect, apierrors.IsNotFound(err), "retention has not deleted it")
	})

	// A Workload that vanishes unseen stops nothing.
	c.Kubectl("patch", "workload", w.Name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	c.Kubectl("delete", "workload", w.Name, "--wait=false")
	again := c.awaitJobWorkload(early, func(next *kueue.Workload) bool { return next.UID != w.UID && next.Spec.QueueName == "main" })
	require.True(t, workload.Is(again, kueue.WorkloadAdmitted))
	assert.Equal(t, meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime,
		meta.FindStatusCondition(again.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime)

	t.Log("While Sluice is down")
	c.sluice.Kill()
	_, err := c.tryJob(queuedJob("refused", withoutJobQueue))
	assert.ErrorContains(t, err, "failed calling webhook")
	assert.ErrorContains(t, c.patchJob("unlabelled", `{"spec":{"suspend":false}}`), "failed calling webhook")
	assert.NoError(t, c.patchJob("unlabelled", `{"metadata":{"finalizers":null}}`))
	other.submitJob("unaffected")
	c.in(metav1.NamespaceSystem).submitJob("unaffected")
	c.exitPod(c.awaitJobPod("early").Name, 0)
	c.awaitJob("early", func(job *batchv1.Job) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == batchv1.JobComplete && c.Status == corev1.ConditionTrue
		})
	})
}
