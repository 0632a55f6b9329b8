package batchjob

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

func TestCopyIsTheJobAsItWasSubmitted(t *testing.T) {
	started := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{UID: "uid", Annotations: map[string]string{minParallelismAnnotation: "2"}},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(2)), ManagedBy: new(kueue.MultiKueueControllerName), TTLSecondsAfterFinished: new(int32(0)), Selector: new(metav1.LabelSelector),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{"own": "yes", "managers-flavor": "yes"}}},
		},
		Status: batchv1.JobStatus{Failed: 1},
	}
	jobs.Record{Originals: []jobs.Original{{
		Count: 4, NodeSelector: map[string]string{"own": "yes"}, Labels: map[string]string{"app": "a", batchv1.JobNameLabel: "j"},
	}}}.WriteTo(started)
	copied := Adapter{}.Copy(started, jobs.Portion{PodSets: []kueue.PodSet{{Count: 2}}}).(*batchv1.Job)
	assert.Equal(t, batchv1.JobSpec{
		Parallelism: new(int32(2)), Suspend: new(true),
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "a"}}, Spec: corev1.PodSpec{NodeSelector: map[string]string{"own": "yes"}}},
	}, copied.Spec)
	assert.Zero(t, copied.Status)
	assert.NotContains(t, copied.Annotations, minParallelismAnnotation)
}

func TestSharesHaveAllCompletionsAndNeedAllTheirPods(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		whole := job{Job: &batchv1.Job{Spec: batchv1.JobSpec{Parallelism: new(1 + random.Int32N(50)), Completions: new(1 + random.Int32N(1<<random.IntN(31)))}}}
		var first, completions int32
		for first < whole.count() {
			pods := random.Int32N(whole.count() - first + 1)
			share := job{Job: Adapter{}.Copy(whole.Job, jobs.Portion{PodSets: []kueue.PodSet{{Count: pods}}, Divided: true, First: first, Total: whole.count()}).(*batchv1.Job)}
			require.Equal(t, pods, share.count())
			first, completions = first+pods, completions+share.completions()
		}
		require.Equal(t, whole.completions(), completions)
	}
}

func TestFollowKeepsToTheRulesForAStatus(t *testing.T) {
	now := time.Unix(1000, 0)
	at := func(seconds int64) *metav1.Time { return new(metav1.Unix(seconds, 0)) }
	follow := func(j *batchv1.Job, progress jobs.Progress, copies ...batchv1.JobStatus) *batchv1.Job {
		for _, status := range copies {
			progress.Copies = append(progress.Copies, &batchv1.Job{Status: status})
		}
		progress.Now = now
		return Adapter{}.Follow(j, progress).(*batchv1.Job)
	}
	counts := func(j *batchv1.Job) []int32 { return []int32{j.Status.Active, j.Status.Succeeded, j.Status.Failed} }
	a := batchv1.JobStatus{Active: 2, Succeeded: 3, Failed: 1, StartTime: at(2000)}
	b := batchv1.JobStatus{Active: 1, Succeeded: 1, StartTime: at(5), Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue}}}

	assert.Nil(t, follow(&batchv1.Job{Spec: batchv1.JobSpec{Suspend: new(true)}}, jobs.Progress{}, a).Status.StartTime)
	assert.Equal(t, []int32{3, 1, 1}, counts(follow(new(batchv1.Job), jobs.Progress{Duplicated: true}, a, b)))
	divided := follow(new(batchv1.Job), jobs.Progress{}, a, b)
	assert.Equal(t, []int32{3, 4, 1}, counts(divided))
	assert.Empty(t, divided.Status.Conditions, "a copy that is failing may yet be replaced")

	again := follow(divided, jobs.Progress{}, b)
	assert.Equal(t, []int32{1, 4, 1}, counts(again))
	assert.Equal(t, at(2000), again.Status.StartTime)

	done := follow(again, jobs.Progress{Outcome: &jobs.Outcome{Succeeded: true, Message: "done"}}, a)
	assert.Equal(t, &jobs.Outcome{Succeeded: true, Message: "done"}, job{Job: done}.State().Outcome)
	assert.Equal(t, []int32{0, 4, 1}, counts(done))
	assert.Equal(t, at(2000), done.Status.CompletionTime, "the member's clock is ahead")
	assert.Equal(t, done, follow(done, jobs.Progress{Outcome: new(jobs.Outcome)}, a))
}
