package run

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

func at(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }

func admit(w *kueue.Workload, minute int) *kueue.Workload {
	w = workload.Edit(w)
	w.Status.Admission = &kueue.Admission{ClusterQueue: "q"}
	workload.SetCondition(w, at(minute), metav1.Condition{Type: kueue.WorkloadEvicted, Status: metav1.ConditionFalse})
	workload.SetReserved(w, at(minute))
	setReady(w, at(minute))
	return w
}

func evict(w *kueue.Workload, minute int, eviction workload.Eviction) *kueue.Workload {
	w = workload.Edit(w)
	workload.Evict(w, at(minute), eviction)
	return w
}

var preemption = workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption}

func newRecord() (*record, *kueue.Workload) {
	r := &record{template: new(options).workload("true"), run: runs.Run{ID: "id"}}
	r.last = r.run.Mark(r.template)
	r.last.UID = "uid"
	return r, r.last
}

// A restore can bring back any earlier version of a Workload that has been preempted once.
func TestEveryBackupOfARequeuedRun(t *testing.T) {
	r, submitted := newRecord()
	first := admit(submitted, 1)
	preempted := evict(first, 2, preemption)
	requeued := r.whileWaiting(preempted, at(3)).object
	require.Nil(t, requeued.Status.Admission)
	second := admit(requeued, 4)

	for name, c := range map[string]struct {
		backup *kueue.Workload
		want   verb
	}{
		"submitted": {submitted, updateStatus}, "first": {first, leave}, "preempted": {preempted, update}, "requeued": {requeued, update},
	} {
		r.admitted, r.discarded = second, ""
		s := r.whileRunning(c.backup, at(5))
		assert.Nil(t, s.stop, "%s stops nothing", name)
		assert.Equal(t, c.want, s.verb, name)
	}

	r.admitted, r.discarded = second, ""
	assert.NotNil(t, r.whileRunning(evict(second, 4, preemption), at(5)).stop, "an eviction in the second of its admission")
	assert.NotNil(t, r.whileRunning(evict(second, 3, preemption), at(5)).stop, "an eviction after the server's clock went back")

	r.admitted = first
	assert.True(t, r.whileWaiting(second, at(5)).start)
	assert.True(t, r.whileWaiting(admit(requeued, 1), at(5)).start, "admitted again within the second")
	s := r.whileWaiting(first, at(5))
	assert.False(t, s.start, "its quota may have gone to one that runs")
	assert.Nil(t, s.object.Status.Admission)
}

func TestALiveRunnerReplacesAWorkloadThatWasGivenUp(t *testing.T) {
	r, submitted := newRecord()
	r.admitted = admit(submitted, 1)
	w := runs.Finish(r.admitted, at(2), runs.ReasonLost, "")
	var verbs []verb
	for range 3 {
		s := r.whileRunning(w, at(3))
		if verbs, w = append(verbs, s.verb), s.object; s.verb == remove {
			w = nil
		}
	}
	assert.Equal(t, []verb{update, remove, create}, verbs)
}

func TestAWaitEndsWhenSluiceGivesUp(t *testing.T) {
	r, submitted := newRecord()
	submitted.Spec.Active = new(false)
	assert.Nil(t, r.whileWaiting(evict(submitted, 1, workload.Eviction{Reason: kueue.WorkloadDeactivated}), at(2)).stop, "a user may undo theirs")
	rejected := evict(submitted, 1, workload.Eviction{Reason: kueue.WorkloadDeactivated, Cause: "AdmissionCheck", Message: "no budget"})
	assert.Equal(t, outcome{Status: statusFailed, Summary: "no budget", News: true}, r.whileWaiting(rejected, at(2)).stop.ofWaiting())
}

func TestNoStartWithoutTimeLeft(t *testing.T) {
	r, submitted := newRecord()
	submitted.Spec.MaximumExecutionTimeSeconds = new(int32(60))
	w := admit(submitted, 1)
	w.Status.AccumulatedPastExecutionTimeSeconds = new(int32(59))
	assert.Equal(t, step{start: true}, r.whileWaiting(w, at(2)))
	w.Status.AccumulatedPastExecutionTimeSeconds = new(int32(60))
	assert.Equal(t, step{stop: &cause{timedOut, outOfTime}}, r.whileWaiting(w, at(2)))
}

func TestNameFor(t *testing.T) {
	for program, want := range map[string]string{
		"/usr/bin/Python3.12": "python3-12", "./日本語": "run", "_x_": "x", "a-program-with-a-name-s-that-goes-on": "a-program-with-a-name-s",
	} {
		assert.Regexp(t, "^"+want+`-\w{6}$`, nameFor(program))
	}
}
