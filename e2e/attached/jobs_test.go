package attached

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

// jobQueue makes a LocalQueue, and a flavor and ClusterQueue named after the namespace, with room for some
// pods of queuedJob. The extra text goes into the ClusterQueue's spec.
func (c *cluster) jobQueue(name string, pods int, extra string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: %[1]s}
spec: {nodeLabels: {kubernetes.io/os: linux}, tolerations: [{key: spot, operator: Exists}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: %[1]s}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: %[1]s, resources: [{name: cpu, nominalQuota: %[3]dm}]}]}]
  %[4]s
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: %[2]s}
spec: {clusterQueue: %[1]s}`, c.namespace, name, 10*pods, extra))
}

// queuedJob has one pod of 10m, and is for the LocalQueue main.
func queuedJob(name string, edits ...func(*batchv1.Job)) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{jobs.QueueLabel: "main"}, Annotations: map[string]string{}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: directedPodSpec("10m")}},
	}
	for _, edit := range edits {
		edit(job)
	}
	return job
}

func withJobLabel(key, value string) func(*batchv1.Job) {
	return func(job *batchv1.Job) { job.Labels[key] = value }
}

func withoutJobQueue(job *batchv1.Job) { delete(job.Labels, jobs.QueueLabel) }

func withJobPods(n int32) func(*batchv1.Job) {
	return func(job *batchv1.Job) { job.Spec.Parallelism, job.Spec.Completions = &n, &n }
}

func (c *cluster) tryJob(job *batchv1.Job, dryRun ...string) (*batchv1.Job, error) {
	return c.kube.BatchV1().Jobs(c.namespace).Create(c.t.Context(), job, metav1.CreateOptions{DryRun: dryRun})
}

func (c *cluster) submitJob(name string, edits ...func(*batchv1.Job)) *batchv1.Job {
	c.t.Helper()
	job, err := c.tryJob(queuedJob(name, edits...))
	require.NoError(c.t, err)
	return job
}

func (c *cluster) patchJob(name, patch string) error {
	_, err := c.kube.BatchV1().Jobs(c.namespace).Patch(c.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (c *cluster) awaitJob(name string, holds func(*batchv1.Job) bool) (job *batchv1.Job) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		var err error
		job, err = c.kube.BatchV1().Jobs(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(collect, err)
		assert.True(collect, holds(job), "%+v", job)
	})
	return job
}

func (c *cluster) currentJob(name string) *batchv1.Job {
	c.t.Helper()
	return c.awaitJob(name, func(*batchv1.Job) bool { return true })
}

func (c *cluster) workloadsOfJob(job *batchv1.Job) ([]kueue.Workload, error) {
	list, err := c.kueue.Workloads(c.namespace).List(c.t.Context(), metav1.ListOptions{LabelSelector: jobs.UIDLabel + "=" + string(job.UID)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (c *cluster) awaitJobWorkload(job *batchv1.Job, holds func(*kueue.Workload) bool) (w *kueue.Workload) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		all, err := c.workloadsOfJob(job)
		require.NoError(collect, err)
		require.Len(collect, all, 1)
		w = &all[0]
		assert.True(collect, holds(w), "%+v", w.Status)
	})
	return w
}

func (c *cluster) awaitNoJobWorkload(job *batchv1.Job) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		all, err := c.workloadsOfJob(job)
		require.NoError(collect, err)
		assert.Empty(collect, all)
	})
}

func hasCondition(condition string) func(*kueue.Workload) bool {
	return func(w *kueue.Workload) bool { return workload.Is(w, condition) }
}

// lacksQuota holds once the scheduler has turned the Workload down, or it has given its quota back.
func lacksQuota(w *kueue.Workload) bool {
	return meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved)
}

func (c *cluster) awaitJobPod(name string) corev1.Pod {
	c.t.Helper()
	return c.awaitRunning("job-name="+name, 1)[0]
}

func (c *cluster) awaitJobEvent(name, text string) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		events, err := c.kube.CoreV1().Events(c.namespace).List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Job,involvedObject.name=" + name})
		require.NoError(collect, err)
		assert.Contains(collect, events.String(), text)
	})
}

func TestJobsRunInTurn(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 1, "")
	first, second := c.submitJob("first"), c.submitJob("second")
	assert.True(t, *first.Spec.Suspend)
	pod := c.awaitJobPod("first")
	assert.Equal(t, map[string]string{corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	assert.Contains(t, pod.Spec.Tolerations, corev1.Toleration{Key: "spot", Operator: corev1.TolerationOpExists})
	assert.Equal(t, c.namespace, pod.Labels["kueue.x-k8s.io/cluster-queue-name"])
	assert.Regexp(t, "^job-second-[0-9a-f]{5}$", c.awaitJobWorkload(second, lacksQuota).Name)
	assert.True(t, *c.currentJob("second").Spec.Suspend)

	c.exitPod(pod.Name, 0)
	w := c.awaitJobWorkload(first, func(w *kueue.Workload) bool { return workload.Is(w, kueue.WorkloadFinished) && len(w.Finalizers) == 0 })
	assert.Equal(t, kueue.WorkloadFinishedReasonSucceeded, meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished).Reason)
	pod = c.awaitJobPod("second")

	// The preemptor waits first for its class, and then for the victim's pod.
	release := func() {}
	if targetKubeconfig == "" {
		release = c.holdPod(pod.Name)
	}
	urgent := c.submitJob("urgent", withJobLabel(jobs.PriorityClassLabel, c.namespace))
	c.awaitJobEvent("urgent", "does not exist")
	c.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: " + c.namespace + "}, value: 10}")
	stopped := c.awaitJob("second", func(job *batchv1.Job) bool { return *job.Spec.Suspend && job.Spec.Template.Spec.NodeSelector == nil })
	assert.Equal(t, second.Spec, stopped.Spec)
	if targetKubeconfig == "" {
		assert.NotNil(t, c.awaitJobWorkload(second, hasCondition(kueue.WorkloadEvicted)).Status.Admission)
		assert.True(t, *c.currentJob("urgent").Spec.Suspend)
	}
	release()
	c.awaitJobPod("urgent")
	_, err := c.kube.CoreV1().Pods(c.namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err) || targetKubeconfig != "", "the victim's pod is still there")
	assert.NotContains(t, c.currentJob("second").Annotations, jobs.RecordAnnotation)

	c.Kubectl("delete", "job/urgent")
	c.awaitNoJobWorkload(urgent)
	assert.NotEqual(t, pod.UID, c.awaitJobPod("second").UID)

	// Deleting the Workload stops the Job, which queues again.
	w = c.awaitJobWorkload(second, hasCondition(kueue.WorkloadAdmitted))
	c.Kubectl("delete", "workload/"+w.Name, "--wait=false")
	c.awaitJobWorkload(second, func(next *kueue.Workload) bool { return next.UID != w.UID && workload.Is(next, kueue.WorkloadAdmitted) })
	c.awaitJobEvent("second", "Workload is deleted")
}

func TestJobsCannotStartOutOfTurn(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 1, "")
	c.Kubectl("create", "role", "jobs", "--verb=*", "--resource=jobs")
	c.Kubectl("create", "rolebinding", "jobs", "--role=jobs", "--user=alice")
	alice := c.as("alice")
	c.eventually(func(collect *assert.CollectT) {
		_, err := alice.tryJob(queuedJob("running", func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(1)) }))
		assert.NoError(collect, err)
	})
	waiting := alice.submitJob("waiting")
	running := c.awaitJob("running", func(job *batchv1.Job) bool { return !*job.Spec.Suspend })
	record := running.Annotations[jobs.RecordAnnotation]
	forge := func(job *batchv1.Job) string {
		return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q,%q:"2001-01-01T00:00:00Z"}}}`,
			jobs.RecordAnnotation, strings.ReplaceAll(record, string(running.UID), string(job.UID)), workload.QueuedAtAnnotation)
	}
	relabel := func(value string) string { return `{"metadata":{"labels":{"` + jobs.QueueLabel + `":` + value + `}}}` }
	for _, edit := range [][3]string{
		{"waiting", `{"spec":{"suspend":false}}`, "only Sluice may start"},
		{"waiting", `{"spec":{"suspend":null}}`, "only Sluice may start"},
		{"waiting", forge(waiting), "only Sluice may write it"},
		{"waiting", relabel("null"), "cannot be removed"},
		{"running", relabel(`"other"`), "while the Job is admitted"},
		{"running", `{"spec":{"parallelism":5}}`, "cannot get more pods"},
		{"running", `{"spec":{"parallelism":5,"suspend":true}}`, "cannot get more pods"},
		{"running", `{"metadata":{"annotations":{"` + jobs.RecordAnnotation + `":null}}}`, "only Sluice may write it"},
	} {
		assert.ErrorContains(t, alice.patchJob(edit[0], edit[1]), edit[2], edit[1])
	}
	assert.NoError(t, alice.patchJob("running", `{"metadata":{"labels":{"colour":"blue"}}}`))

	isLast := func(job *batchv1.Job) {
		t.Helper()
		w := c.awaitJobWorkload(job, lacksQuota)
		assert.True(t, workload.QueuedAt(w).After(workload.QueuedAt(waiting)), job.Name)
		job = c.currentJob(job.Name)
		assert.True(t, *job.Spec.Suspend, job.Name)
		assert.NotContains(t, job.Annotations, jobs.RecordAnnotation)
	}
	isLast(alice.submitJob("copy", func(job *batchv1.Job) { job.Annotations, job.Spec.Suspend = running.Annotations, new(false) }))

	// What was written while nothing guarded it does not count.
	late := alice.submitJob("late", withoutJobQueue, func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	require.NoError(t, alice.patchJob("late", forge(late)))
	require.NoError(t, alice.patchJob("late", relabel(`"main"`)))
	isLast(late)
	free := alice.submitJob("free", withoutJobQueue)
	require.NoError(t, alice.patchJob("free", forge(free)))
	assert.ErrorContains(t, alice.patchJob("free", relabel(`"main"`)), "free to run")

	// A write to the status can change labels and annotations too.
	for _, edit := range [][3]string{{"waiting", forge(waiting), "only Sluice may write it"}, {"free", relabel(`"main"`), "through its status"}} {
		assert.Contains(t, c.Refused("", "patch", "job", edit[0], "--subresource=status", "--type=merge", "-p", edit[1]), edit[2])
	}

	// A child is not queued again, if its owner has that UID and its creator acts for the owner.
	ownedBy := func(uid types.UID) func(*batchv1.Job) {
		return func(job *batchv1.Job) {
			job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "running", UID: uid, Controller: new(true)}}
		}
	}
	child := c.submitJob("child", ownedBy(running.UID))
	c.awaitJobPod("child")
	isLast(alice.submitJob("pretender", ownedBy(running.UID)))
	c.awaitNoJobWorkload(child)
	// The host's collector would delete this one at once.
	stale, err := c.tryJob(queuedJob("stale", ownedBy("an-earlier-uid")), metav1.DryRunAll)
	require.NoError(t, err)
	assert.True(t, *stale.Spec.Suspend)

	_, err = alice.tryJob(queuedJob("bad", withJobLabel(jobs.MaxExecTimeLabel, "soon")))
	assert.ErrorContains(t, err, "must be a number of seconds")
}

func TestCronJobsAndFinalizers(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 1, "")
	held := c.submitJob("held", func(job *batchv1.Job) { job.Finalizers = []string{"example.com/hold"} })
	pod := c.awaitJobPod("held")
	c.awaitJob("held", func(job *batchv1.Job) bool { return job.Status.Active == 1 })
	c.Kubectl("delete", "job/held", "--wait=false")

	// A run that was missed is made up for at once.
	template := queuedJob("")
	_, err := c.kube.BatchV1().CronJobs(c.namespace).Create(t.Context(), &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "yearly"},
		Spec:       batchv1.CronJobSpec{Schedule: "@yearly", JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.Kubectl("patch", "cronjob/yearly", "--subresource=status", "--type=merge", "-p", `{"status":{"lastScheduleTime":"2020-06-01T00:00:00Z"}}`)
	c.Await("cronjob/yearly", "{.status.active[*].kind}", "Job")
	made := c.currentJob(c.Field("cronjob/yearly", "{.status.active[0].name}"))

	// The deleted Job's pod still runs, and has the quota.
	c.awaitJobWorkload(made, lacksQuota)
	c.awaitJobWorkload(held, workload.HoldsQuota)
	c.exitPod(pod.Name, 0)
	c.awaitJobPod(made.Name)
	c.awaitNoJobWorkload(held)
	require.NoError(t, c.patchJob("held", `{"metadata":{"finalizers":null}}`))

	c.Kubectl("delete", "job", made.Name, "--cascade=foreground", "--timeout", patience.String())
	c.awaitNoJobWorkload(made)
}

func TestJobSizes(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.jobQueue("main", 4, "")
	indexed := c.submitJob("indexed", withJobPods(4), func(job *batchv1.Job) {
		job.Spec.CompletionMode, job.Spec.BackoffLimitPerIndex = new(batchv1.IndexedCompletion), new(int32(0))
	})
	edited := c.submitJob("edited", withJobLabel(jobs.QueueLabel, "other"), func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(1)) })
	require.NoError(t, c.patchJob("edited", `{"metadata":{"labels":{"`+jobs.QueueLabel+`":"main"}},"spec":{"parallelism":3}}`))
	c.awaitJobWorkload(edited, func(w *kueue.Workload) bool { return w.Spec.QueueName == "main" && w.Spec.PodSets[0].Count == 3 })
	partial := c.submitJob("partial", withJobPods(3), func(job *batchv1.Job) { job.Annotations["kueue.x-k8s.io/job-min-parallelism"] = "2" })

	// Two indexes fail for good, and their quota goes to the Job that can make do with it.
	for _, pod := range c.awaitRunning("job-name=indexed", 4)[:2] {
		c.exitPod(pod.Name, 1)
	}
	c.awaitRunning("job-name=partial", 2)
	assert.Equal(t, []kueue.ReclaimablePod{{Name: "main", Count: 2}}, c.awaitJobWorkload(indexed, workload.HoldsQuota).Status.ReclaimablePods)
	assert.EqualValues(t, 2, *c.currentJob("partial").Spec.Parallelism)
	c.Kubectl("patch", "workload", c.awaitJobWorkload(partial, workload.HoldsQuota).Name, "--type=merge", "-p", `{"spec":{"active":false}}`)
	c.awaitJobWorkload(partial, lacksQuota)
	assert.Equal(t, partial.Spec, c.currentJob("partial").Spec)

	// An orphaned Workload stays, without its quota.
	c.Kubectl("delete", "job/indexed", "--cascade=orphan", "--wait=false")
	c.awaitJobWorkload(indexed, hasCondition(kueue.WorkloadFinished))
	c.awaitRunning("job-name=edited", 3)
}

func TestJobsCostWhatTheHostAdds(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.Apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+c.namespace+"}, handler: runc, overhead: {podFixed: {cpu: 3m}}}",
		"{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 7m}}]}}")
	c.jobQueue("main", 2, "")
	job := queuedJob("job")
	spec := &job.Spec.Template.Spec
	spec.RuntimeClassName, spec.Containers[0].Resources = &c.namespace, corev1.ResourceRequirements{}
	_, err := c.tryJob(job)
	require.NoError(t, err)
	c.awaitPodUsage("10m")

	// A Pod has both already, and is not charged for them twice.
	pod := queuedPod("pod")
	pod.Spec = *spec
	c.createPods(pod)
	c.awaitPodUsage("20m")
}

func TestJobAdmissions(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: "+c.namespace+"}, spec: {controllerName: example.com/budget}}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: "+c.namespace+"}, value: 7}")
	c.Kubectl("patch", "admissioncheck", c.namespace, "--subresource=status", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"Active","status":"True","reason":"Active","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	c.jobQueue("default", 3, "admissionChecksStrategy: {admissionChecks: [{name: "+c.namespace+"}]}")
	approve := func(job *batchv1.Job, update string) *kueue.Workload {
		w := c.awaitJobWorkload(job, workload.HoldsQuota)
		assert.True(t, *c.currentJob(job.Name).Spec.Suspend)
		c.Kubectl("patch", "workload", w.Name, "--subresource=status", "-p",
			`{"status":{"admissionChecks":[{"name":"`+c.namespace+`","state":"Ready","podSetUpdates":[{"name":"main",`+update+`}]}]}}`)
		return w
	}
	c.eventually(func(collect *assert.CollectT) {
		job, err := c.tryJob(queuedJob("probe", withoutJobQueue), metav1.DryRunAll)
		require.NoError(collect, err)
		assert.Equal(collect, "default", job.Labels[jobs.QueueLabel])
	})

	checked := c.submitJob("checked", withoutJobQueue, func(job *batchv1.Job) { job.Spec.Template.Spec.PriorityClassName = c.namespace })
	assert.EqualValues(t, 7, *approve(checked, `"labels":{"budget":"ok"}`).Spec.Priority)
	assert.Equal(t, "ok", c.awaitJobPod("checked").Labels["budget"])

	conflicting := c.submitJob("conflicting", withoutJobQueue)
	approve(conflicting, `"nodeSelector":{"kubernetes.io/os":"windows"}`)
	w := c.awaitJobWorkload(conflicting, hasCondition(kueue.WorkloadFinished))
	assert.Equal(t, "FailedToStart", meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished).Reason)

	prebuilt := c.submitJob("prebuilt", withoutJobQueue, withJobLabel(jobs.PrebuiltLabel, "mine"), withJobLabel(jobs.MaxExecTimeLabel, "2"))
	c.awaitJobEvent("prebuilt", "does not exist")
	_, err := c.kueue.Workloads(c.namespace).Create(t.Context(), &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, Spec: kueue.WorkloadSpec{
		QueueName: "default", MaximumExecutionTimeSeconds: new(int32(2)),
		PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}},
		}}}}}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, "mine", approve(prebuilt, `"labels":{}`).Name)
	c.awaitJobEvent("prebuilt", "maximum execution time")
	c.awaitJobWorkload(prebuilt, lacksQuota)
	assert.Equal(t, prebuilt.Spec, c.currentJob("prebuilt").Spec)
}
