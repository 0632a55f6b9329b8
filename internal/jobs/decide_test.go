package jobs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	testingclock "k8s.io/utils/clock/testing"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/batchjob"
	"sluice.dev/sluice/internal/jobs/pod"
	"sluice.dev/sluice/internal/workload"
)

const stamp = "2026-01-01T00:00:00.000000001Z"

type world struct {
	jobs.World
	t *testing.T
}

// waiting is a Job of four pods that accepts two, with its Workload.
func waiting(t *testing.T) *world {
	w := &world{t: t, World: jobs.World{Adapter: batchjob.Adapter{}, Settings: config.Default(), Now: time.Date(2026, 1, 1, 1, 0, 0, 0, time.UTC)}}
	w.Job = &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Name: "train", UID: "first", Labels: map[string]string{jobs.QueueLabel: "main"},
			Annotations: map[string]string{workload.QueuedAtAnnotation: stamp, "kueue.x-k8s.io/job-min-parallelism": "2"},
		},
		Spec: batchv1.JobSpec{Suspend: new(true), Parallelism: new(int32(4)), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{batchv1.ControllerUidLabel: "first"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		}},
	}
	require.Equal(t, []string{"create"}, w.Lead())
	return w
}

func running(t *testing.T) *world {
	w := waiting(t)
	w.admit("spot")
	require.Equal(t, []string{"edit"}, w.Lead(), "a start is one write")
	w.job().Status = batchv1.JobStatus{Active: 3, StartTime: new(metav1.NewTime(w.Now))}
	return w
}

func (w *world) job() *batchv1.Job { return w.Job.(*batchv1.Job) }

func (w *world) workload() *kueue.Workload {
	require.Len(w.t, w.Workloads, 1)
	return w.Workloads[0]
}

func (w *world) admit(flavor kueue.ResourceFlavorReference) {
	w.Now = w.Now.Add(time.Minute)
	meta.RemoveStatusCondition(&w.workload().Status.Conditions, kueue.WorkloadEvicted)
	w.workload().Status.Admission = &kueue.Admission{ClusterQueue: "team", PodSetAssignments: []kueue.PodSetAssignment{
		{Name: "main", Count: new(int32(3)), Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{"cpu": flavor}},
	}}
	workload.SetReserved(w.workload(), w.Now)
}

func (w *world) evict() {
	workload.Evict(w.workload(), w.Now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption})
}

func (w *world) stop() {
	w.evict()
	w.job().Status.Active = 0
	w.Lead()
	require.Nil(w.t, w.workload().Status.Admission)
}

func TestQuotaOutlastsThePods(t *testing.T) {
	w := running(t)
	assert.Equal(t, map[string]string{"flavor": "spot"}, w.job().Spec.Template.Spec.NodeSelector)
	assert.EqualValues(t, 3, *w.job().Spec.Parallelism)
	w.evict()
	assert.Equal(t, []string{"edit"}, w.Lead())

	w.job().Status.Active, w.job().Status.Terminating = 0, new(int32(3))
	assert.Equal(t, []string{"edit", "edit"}, w.Lead())
	assert.Equal(t, waiting(t).job().Spec, w.job().Spec)

	w.job().Status.Terminating, w.PodsLeft = nil, true
	assert.Empty(t, w.Lead(), "the Job's status can be behind its pods")
	w.PodsLeft = false
	assert.Equal(t, []string{"edit live+pods", "status live+pods"}, w.Lead())
	assert.Nil(t, jobs.RecordOn(w.Job))
	assert.Nil(t, w.workload().Status.Admission)
	assert.True(t, workload.Is(w.workload(), kueue.WorkloadRequeued))
}

func TestRecoveryBelievesTheJob(t *testing.T) {
	// Each returns what an old copy of the store has, and leaves the Job running.
	for name, backup := range map[string]func(*world) []*kueue.Workload{
		"nothing": func(*world) []*kueue.Workload { return nil },
		"waiting": func(w *world) []*kueue.Workload { return waiting(w.t).Workloads },
		"admitted elsewhere": func(w *world) []*kueue.Workload {
			old := w.workload().DeepCopy()
			w.stop()
			w.admit("reserved")
			w.Lead()
			return []*kueue.Workload{old}
		},
		"evicted and deactivated in an earlier run": func(w *world) []*kueue.Workload {
			w.evict()
			old := w.workload().DeepCopy()
			old.Spec.Active = new(false)
			w.stop()
			w.admit("spot")
			w.Lead()
			return []*kueue.Workload{old}
		},
		"being deleted": func(w *world) []*kueue.Workload {
			old := waiting(w.t).workload()
			old.DeletionTimestamp = new(metav1.NewTime(w.Now))
			return []*kueue.Workload{old}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := running(t)
			old := backup(w)
			job, truth := w.job().DeepCopy(), w.workload()
			w.Workloads, w.Now = old, w.Now.Add(time.Hour)
			assert.Empty(t, w.Doubt())
			assert.NotEmpty(t, w.Recover())
			assert.Empty(t, w.Lead())
			assert.Equal(t, job, w.job())
			assert.Equal(t, truth.Name, w.workload().Name)
			assert.Equal(t, stamp, w.workload().Annotations[workload.QueuedAtAnnotation])
			assert.Equal(t, truth.Status.Admission, w.workload().Status.Admission)
			assert.Equal(t, jobs.NewRecord(truth).AdmittedAt.Unix(), jobs.NewRecord(w.workload()).AdmittedAt.Unix())
			assert.Nil(t, w.workload().Spec.Active)
			assert.EqualValues(t, 4, w.workload().Spec.PodSets[0].Count)
			assert.Empty(t, w.workload().Spec.PodSets[0].Template.Spec.NodeSelector)
		})
	}
}

func TestRecoveryKeepsWhatIsCurrent(t *testing.T) {
	w := running(t)
	w.evict()
	assert.Empty(t, w.Doubt())
	assert.Empty(t, w.Recover(), "an eviction of this run stands")
}

func TestAnAbsenceStopsNothing(t *testing.T) {
	w := running(t)
	truth := w.workload()
	w.Workloads = nil
	assert.Equal(t, []string{"create live", "status live", "write live"}, w.Lead(), "the queue is named last")
	assert.Equal(t, truth.Spec.QueueName, w.workload().Spec.QueueName)
	assert.Equal(t, truth.Status.Admission, w.workload().Status.Admission)
	assert.Empty(t, w.Lead())
}

func TestAJobStoppedSinceTheCopyDoesNotStart(t *testing.T) {
	w := running(t)
	old := w.workload().DeepCopy()
	w.stop()
	w.Workloads = []*kueue.Workload{old}
	assert.Equal(t, []string{"status"}, w.Doubt())
	assert.Empty(t, w.Recover())
	assert.Empty(t, w.Lead())
	assert.Nil(t, w.workload().Status.Admission)
}

func TestAnotherUIDIsAnotherJob(t *testing.T) {
	w := running(t)
	earlier := w.workload().Name
	assert.Equal(t, "job-train-1d412", earlier, "the name that Kueue gives it")
	w.job().UID, w.job().Status = "second", batchv1.JobStatus{}
	assert.Equal(t, []string{"delete live", "write live", "edit live", "create"}, w.Lead())
	assert.True(t, *w.job().Spec.Suspend, "it has neither the Workload nor the record of its namesake")
	assert.NotEqual(t, earlier, w.workload().Name)

	w.Job = nil
	assert.Equal(t, []string{"delete live", "write live"}, w.Lead(), "only a live read proves an absence")
}

func TestAMigratedJobGetsItsMarks(t *testing.T) {
	w := running(t)
	record := jobs.RecordOn(w.Job)
	w.job().Annotations = map[string]string{"kueue.x-k8s.io/job-min-parallelism": "2"}
	w.workload().Name = "any-name"
	assert.Empty(t, w.Recover())
	assert.Equal(t, []string{"edit"}, w.Lead())
	assert.Equal(t, record, jobs.RecordOn(w.Job))
	assert.Equal(t, stamp, w.job().Annotations[workload.QueuedAtAnnotation])
}

func TestAJobMigratedInTheMiddleOfAnEvictionIsRestored(t *testing.T) {
	for _, suspended := range []bool{false, true} {
		w := running(t)
		w.job().Annotations = map[string]string{"kueue.x-k8s.io/job-min-parallelism": "2"}
		w.job().Spec.Suspend = &suspended
		w.evict()
		w.Lead()
		w.job().Status.Active = 0
		w.Lead()
		assert.Equal(t, waiting(t).job().Spec, w.job().Spec, "suspended: %t", suspended)
		assert.Nil(t, jobs.RecordOn(w.Job))
		assert.Nil(t, w.workload().Status.Admission)
	}
}

func TestAnEditBeforeTheStartCostsTheReservation(t *testing.T) {
	w := waiting(t)
	w.admit("spot")
	w.job().Spec.Parallelism = new(int32(9))
	assert.Equal(t, []string{"status live+pods", "write"}, w.Lead())
	assert.Nil(t, w.workload().Status.Admission)
	assert.EqualValues(t, 9, w.workload().Spec.PodSets[0].Count)
}

func TestPodsReady(t *testing.T) {
	w := running(t)
	w.Settings.WaitForPodsReady = new(kueueconfig.WaitForPodsReady)
	var reasons []string
	for _, ready := range []int32{2, 3, 2, 3} {
		w.job().Status.Ready = &ready
		w.Lead()
		reasons = append(reasons, meta.FindStatusCondition(w.workload().Status.Conditions, kueue.WorkloadPodsReady).Reason)
	}
	assert.Equal(t, []string{"WaitForStart", "Started", "WaitForRecovery", "Recovered"}, reasons)
	w.stop()
	assert.Equal(t, "WaitForStart", meta.FindStatusCondition(w.workload().Status.Conditions, kueue.WorkloadPodsReady).Reason)
}

func TestReclaimablePods(t *testing.T) {
	for _, c := range []struct {
		completions       int32
		succeeded, failed string
		want              int32
	}{
		{4, "", "1,3", 2},
		{4, "0-1", "2", 3},
		{9, "0-4", "", 0},
		{9, "0-4,7", "", 1},
		{4, "0,3-8", "", 2},
	} {
		w := waiting(t)
		w.job().Spec.CompletionMode, w.job().Spec.Completions = new(batchv1.IndexedCompletion), &c.completions
		w.job().Status = batchv1.JobStatus{CompletedIndexes: c.succeeded, FailedIndexes: &c.failed}
		w.Lead()
		var got int32
		for _, pods := range w.workload().Status.ReclaimablePods {
			got += pods.Count
		}
		assert.Equal(t, c.want, got, "%+v", c)
	}
}

func TestShrinkingAWorkQueueFreesNothingThatRuns(t *testing.T) {
	w := running(t)
	w.job().Status.Succeeded, w.job().Status.Active = 1, 2
	w.job().Spec.Parallelism = new(int32(1))
	w.Lead()
	assert.Equal(t, []kueue.ReclaimablePod{{Name: "main", Count: 2}}, w.workload().Status.ReclaimablePods)
}

func TestAJobDeletedUnderAFinalizerKeepsItsQuota(t *testing.T) {
	w := running(t)
	w.job().DeletionTimestamp, w.job().Finalizers = new(metav1.NewTime(w.Now)), []string{"example.com/hold"}
	assert.Empty(t, w.Lead())

	w.Workloads = nil
	w.Recover()
	assert.True(t, workload.HoldsQuota(w.workload()), "it is charged again after a wipe")

	w.job().Status.Active = 0
	w.Lead()
	assert.Empty(t, w.Workloads)
}

func TestOwnersOfMigratedJobs(t *testing.T) {
	owner, w := running(t).job(), waiting(t)
	w.job().Annotations, w.Ancestor = map[string]string{"kueue.x-k8s.io/job-min-parallelism": "2"}, owner
	assert.Equal(t, []string{"edit"}, w.Lead(), "a Job that has a Workload is nobody's child")
	assert.Equal(t, stamp, w.job().Annotations[workload.QueuedAtAnnotation])

	w.Workloads, w.job().Annotations, w.job().Spec.Suspend = nil, nil, nil
	owner.Annotations = nil
	assert.Empty(t, w.Lead(), "a child runs on while its owner is yet to get its marks")
	owner.Annotations = map[string]string{workload.QueuedAtAnnotation: stamp}
	assert.Equal(t, []string{"edit live"}, w.Lead())
	assert.True(t, *w.job().Spec.Suspend)
}

func TestAPodThatWasNeverHeldIsLeftAlone(t *testing.T) {
	w := waiting(t)
	w.Adapter, w.Workloads = pod.Adapter{Clock: testingclock.NewFakePassiveClock(w.Now)}, nil
	w.Job = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: "agent", UID: "agent", Labels: map[string]string{jobs.QueueLabel: "main", jobs.ManagedLabel: "true"},
		Annotations: map[string]string{workload.QueuedAtAnnotation: stamp},
	}}
	assert.Empty(t, w.Recover())
	assert.Empty(t, w.Lead())

	w.Adapter.Prepare(w.Job, nil)
	assert.Equal(t, []string{"create"}, w.Lead())
	w.Job.(*corev1.Pod).Spec.SchedulingGates = nil
	assert.Equal(t, []string{"edit live", "edit live"}, w.Lead()[:2], "one that has lost its gate is stopped")
}
