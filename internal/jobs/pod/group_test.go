package pod

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

const grace = 30 * time.Second

func now() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// newPod reads a name and traits, such as "a running deleted cpu=2". Without traits it is a gated worker of 1 CPU
// in a group of two. Any other KEY=VALUE is an annotation of Kueue's.
func newPod(text string) *corev1.Pod {
	words := strings.Fields(text)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: words[0], UID: types.UID(words[0]),
			Labels:      map[string]string{jobs.QueueLabel: "main", groupLabel: "g"},
			Annotations: map[string]string{totalAnnotation: "2", roleAnnotation: "worker"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
		}}},
	}
	Adapter{}.Prepare(pod, nil)
	phases := map[string]corev1.PodPhase{"running": corev1.PodRunning, "succeeded": corev1.PodSucceeded, "failed": corev1.PodFailed}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "running", "succeeded", "failed":
			pod.Spec.SchedulingGates, pod.Spec.NodeName, pod.Status.Phase = nil, "node", phases[key]
		case "ready":
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		case "stopped":
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: terminationTarget, Status: corev1.ConditionTrue})
		case "deleted":
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(now())), new(int64(grace.Seconds()))
		case "stuck":
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(now().Add(-grace))), new(int64(grace.Seconds()))
		case "free":
			pod.Finalizers = nil
		case "alone":
			delete(pod.Labels, groupLabel)
			delete(pod.Annotations, totalAnnotation)
		case "cpu":
			pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(value)
		case "queue":
			pod.Labels[jobs.QueueLabel] = value
		case "group":
			pod.Labels[groupLabel] = value
		case "role":
			pod.Annotations[roleAnnotation] = value
		case "total":
			pod.Annotations[totalAnnotation] = value
		default:
			pod.Annotations["kueue.x-k8s.io/"+key] = value
		}
	}
	return pod
}

func newJob(w *kueue.Workload, pods string) jobs.Job {
	var objects []jobs.Object
	for text := range strings.SplitSeq(pods, ",") {
		objects = append(objects, newPod(text))
	}
	return Adapter{Clock: testingclock.NewFakePassiveClock(now())}.Job(objects, w)
}

// admitted has quota for two workers.
func admitted(owners ...types.UID) *kueue.Workload {
	w := &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{podSetOf(newPod("model"), "worker", 2)}}}
	w.Status.Admission = &kueue.Admission{}
	for _, owner := range owners {
		w.OwnerReferences = append(w.OwnerReferences, metav1.OwnerReference{UID: owner})
	}
	return w
}

func describeEdits(edits []jobs.Edit) (words []string) {
	for _, edit := range edits {
		verb := "start"
		switch {
		case edit.New == nil:
			verb = "delete"
		case edit.Status:
			verb = "mark"
		case len(edit.New.GetFinalizers()) < len(edit.Old.GetFinalizers()):
			verb = "free"
		}
		words = append(words, verb+" "+edit.Old.GetName())
	}
	return words
}

// describe is what a job would do under an admission, and what it says of itself.
func describe(t *testing.T, job jobs.Job) string {
	starts, err := job.Start(jobs.Placements{"worker": {Count: 2}, kueue.DefaultPodSetName: {Count: 1}})
	require.NoError(t, err)
	words, state := describeEdits(slices.Concat(job.Tidy(false), starts)), job.State()
	say := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	say(state.Active, "active")
	say(state.Ready, "ready")
	say(state.Obstacle != nil, "warn")
	say(state.Deleted, "deleted")
	say(state.Outcome != nil && state.Outcome.Succeeded, "succeeded")
	say(state.Outcome != nil && !state.Outcome.Succeeded, "failed")
	say(len(state.Conditions) > 0 && state.Conditions[0].Status == metav1.ConditionTrue, "short")
	for _, pods := range state.Reclaimable {
		words = append(words, fmt.Sprint("reclaim ", pods.Count))
	}
	return strings.Join(words, ", ")
}

func describeSets(job jobs.Job) string {
	sets, err := job.PodSets()
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, set := range sets {
		words = append(words, fmt.Sprintf("%d %s of %s", set.Count, set.Name, set.Template.Spec.Containers[0].Resources.Requests.Cpu()))
	}
	return strings.Join(words, ", ")
}

func TestRolesBecomePodSets(t *testing.T) {
	var nineRoles []string
	for i := range 9 {
		nineRoles = append(nineRoles, fmt.Sprintf("p%d role=r%d total=9", i, i))
	}
	for pods, want := range map[string]string{
		"a alone cpu=3":                   "1 main of 3",
		"a, b":                            "2 worker of 1",
		"a, b role=driver cpu=2":          "1 driver of 2, 1 worker of 1",
		"a, b, c cpu=5":                   "2 worker of 1",
		"a failed, b, c":                  "2 worker of 1",
		"a pod-group-fast-admission=true": "2 worker of 1",
		"a, b deleted":                    `the group "g" has 1 of its 2 Pods`,
		"a failed":                        `the group "g" has no Pod that can run`,
		"a, b queue=other":                `the Pods "a" and "b" differ in kueue.x-k8s.io/queue-name`,
		"a, b total=3":                    `the Pods "a" and "b" differ in kueue.x-k8s.io/pod-group-total-count`,
		"a, b cpu=8":                      `the Pods "a" and "b" have the same kueue.x-k8s.io/role-hash, and differ in their requests`,
		strings.Join(nineRoles, ","):      `the group "g" has 9 roles, and may have at most 8`,
	} {
		assert.Equal(t, want, describeSets(newJob(nil, pods)), pods)
	}
}

func TestOnlyAWaitingGroupChangesShape(t *testing.T) {
	const pods = "a deleted, b deleted, c role=big cpu=4, d role=big cpu=4"
	w := admitted("a", "b")
	assert.Equal(t, "2 worker of 1", describeSets(newJob(w, pods)))

	w.Status.Admission = nil
	job := newJob(w, pods)
	assert.Equal(t, "2 big of 4", describeSets(job))
	assert.Empty(t, job.Tidy(false), "the old Pods are the Workload's only owners")
	w.OwnerReferences = admitted("a", "b", "c", "d").OwnerReferences
	assert.Equal(t, []string{"free a", "free b"}, describeEdits(newJob(w, pods).Tidy(false)))
}

func TestAdmittedGroup(t *testing.T) {
	for _, test := range []struct{ name, pods, want string }{
		{"starts whole", "a, b", "start a, start b"},
		{"is not ready in part", "a running ready, b running", "active"},
		{"is ready", "a running ready, b succeeded", "active, ready, reclaim 1"},
		{"succeeds", "a succeeded, b succeeded", "ready, succeeded, reclaim 2"},
		{"deletes the newest of too many", "a running, b, new", "delete new, start b, active"},
		{"has no place where a Pod succeeded", "a running, b succeeded deleted, new", "delete new, active, reclaim 1"},
		{"waits for a replacement", "a running, b failed", "active, short"},
		{"holds the lost Pod until its replacement is an owner", "a running, b failed, new", "start new, active"},
		{"lets a replaced Pod go", "a running, b failed, c", "free b, start c, active"},
		{"lets the oldest lost Pod go", "a failed, b failed, c", "free a, start c, short"},
		{"keeps a replacement back while the Pod terminates", "a running, b running deleted, c, new", "delete new, active"},
		{"gives up on a lost node", "a running, b running stuck, c", "free b, start c, active"},
		{"starts no Pod that costs more than its role", "a running, b failed, new cpu=8", "active, warn, short"},
		{"starts no Pod of another role", "a running, b failed, new role=other", "active, warn, short"},
		{"deletes such a Pod once it is complete", "a running, b running, new role=other", "delete new, active, warn"},
		{"lets a deleted excess Pod go", "a running, b running, new deleted", "free new, active"},
		{"fails when no replacement will come", "a succeeded, b failed retriable-in-group=false", "failed, short, reclaim 1"},
		{"fails only when all have ended", "a running, b failed retriable-in-group=false", "active, short"},
		{"never finishes serving", "a succeeded pod-group-serving=true, b succeeded pod-group-serving=true", "short"},
		{"misses no Pod that is yet to come", "a pod-group-fast-admission=true", "start a"},
		{"outlives an eviction", "a failed deleted stopped, b failed deleted stopped", "short"},
		{"ends when its user deletes it", "a failed deleted, b deleted", "deleted, short"},
		{"ends only when its Pods have", "a failed deleted, b running deleted", "active, short"},
	} {
		t.Run(test.name, func(t *testing.T) {
			assert.Equal(t, test.want, describe(t, newJob(admitted("a", "b", "c"), test.pods)))
		})
	}
}

func TestReclaimedQuotaIsNotUsedAgain(t *testing.T) {
	w := admitted("a", "b")
	w.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "worker", Count: 1}}
	assert.Equal(t, "delete new, active, reclaim 1", describe(t, newJob(w, "a running, new")))
}

func TestFinalizersGoWithoutAWorkload(t *testing.T) {
	assert.Equal(t, "free a", describe(t, newJob(nil, "a deleted, b")))
	assert.Equal(t, "free a, free b, deleted", describe(t, newJob(nil, "a failed deleted stopped, b succeeded deleted")))
	assert.Equal(t, []string{"free a"}, describeEdits(newJob(nil, "a running, b failed free").Tidy(true)))
}

func TestSinglePod(t *testing.T) {
	for pod, want := range map[string]string{
		"a alone":                 "start a",
		"a alone running ready":   "active, ready",
		"a alone succeeded":       "ready, succeeded",
		"a alone failed":          "failed",
		"a alone deleted":         "free a, deleted",
		"a alone running deleted": "active",
		"a alone running stuck":   "free a, deleted",
	} {
		assert.Equal(t, want, describe(t, newJob(admitted("a"), pod)), pod)
	}
	assert.Equal(t, now().Add(grace), newJob(nil, "a alone running deleted").State().ChangesAt)
}

func TestStop(t *testing.T) {
	job := newJob(admitted("a"), "a running, b running stopped, c running deleted, d succeeded, e")
	edits := job.Stop(nil, jobs.Cause{Reason: "WorkloadEvictedDueToPreempted", Message: "Make room"})
	require.Equal(t, []string{"mark a", "delete b"}, describeEdits(edits))
	assert.Equal(t, []corev1.PodCondition{{
		Type: "TerminationTarget", Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now()), Reason: "WorkloadEvictedDueToPreempted", Message: "Make room",
	}}, edits[0].New.(*corev1.Pod).Status.Conditions)
	assert.Equal(t, []string{"mark a", "delete b", "mark d", "mark e"}, describeEdits(job.Stop(nil, jobs.Cause{Reason: jobs.WorkloadDeleted})))
}

func TestRecordMakesAnIncompleteGroupAgain(t *testing.T) {
	survivor := newPod("b running total=4")
	jobs.Record{Originals: []jobs.Original{{Name: "driver", Count: 1}, {Name: "worker", Count: 3}}}.WriteTo(survivor)
	job := Adapter{Clock: testingclock.NewFakePassiveClock(now())}.Job([]jobs.Object{newPod("a cpu=8 total=4"), survivor, newPod("c failed total=4")}, nil)
	assert.Equal(t, "3 worker of 1", describeSets(job))
	assert.Equal(t, "b", job.State().Lead.GetName())
	assert.Empty(t, job.Tidy(false))
}

func TestFinishedGroupLeavesNothingToAdopt(t *testing.T) {
	pod := newPod("a succeeded")
	jobs.Record{}.WriteTo(pod)
	edits := members{memberAt(pod, now())}.finalize()
	require.Len(t, edits, 1)
	assert.Nil(t, jobs.RecordOn(edits[0].New))
	assert.NotNil(t, newJob(nil, "a succeeded free").State().Outcome)
}

func TestGroupQueuesWhenItIsComplete(t *testing.T) {
	pods := []jobs.Object{newPod("a"), newPod("b"), newPod("excess")}
	for i, pod := range pods {
		pod.GetAnnotations()[workload.QueuedAtAnnotation] = fmt.Sprint(i)
	}
	state := Adapter{Clock: testingclock.NewFakePassiveClock(now())}.Job(pods, nil).State()
	assert.Equal(t, "1", state.WorkloadAnnotations[workload.QueuedAtAnnotation])
}
