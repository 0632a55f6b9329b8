package pod

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

func TestPrepareMarksAPodAsKueueDoes(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{}}}}}}
	child := pod.DeepCopy()
	for range 2 {
		Adapter{}.Prepare(pod, nil)
	}
	assert.Equal(t, metav1.ObjectMeta{
		Labels: map[string]string{"kueue.x-k8s.io/managed": "true"},
		// Kueue's own tests expect this hash of such a Pod.
		Annotations: map[string]string{"kueue.x-k8s.io/role-hash": "a9f06f3a"},
		Finalizers:  []string{"kueue.x-k8s.io/managed"},
	}, pod.ObjectMeta)
	assert.Equal(t, []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}, pod.Spec.SchedulingGates)

	child.Annotations = map[string]string{jobs.ParentAnnotation: "deployment"}
	Adapter{}.Prepare(child, nil)
	assert.True(t, Adapter{}.Held(child))
	assert.Empty(t, child.Finalizers)
}

func TestStartLeavesOtherGates(t *testing.T) {
	pod := newPod("a")
	pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: kueue.TopologySchedulingGate}, corev1.PodSchedulingGate{Name: "example.com/other"})
	edit, err := memberAt(pod, now()).start(jobs.Placement{})
	require.NoError(t, err)
	assert.Equal(t, []corev1.PodSchedulingGate{{Name: "example.com/other"}}, edit.New.(*corev1.Pod).Spec.SchedulingGates)
	assert.Len(t, pod.Spec.SchedulingGates, 3)
}

func TestValidate(t *testing.T) {
	for _, test := range []struct{ old, pod, flaw string }{
		{"", "a", ""},
		{"", "a alone", ""},
		{"", "a alone total=2", "pod-group-name]: Required"},
		{"", "a alone group=g", "pod-group-total-count]: Required"},
		{"", "a group=Upper", "pod-group-name]: Invalid"},
		{"", "a total=0", "must be a number above 0"},
		{"", "a total=4294967298", "must be a number above 0"},
		{"", "a role=a.b", "role-hash]: Invalid"},
		{"", "a pod-group-serving=yes", "pod-group-serving]: Unsupported"},
		{"a", "a running retriable-in-group=false cpu=500m", ""},
		{"a", "a group=other", "pod-group-name]: Invalid"},
		{"a alone", "a", "pod-group-name]: Invalid"},
		{"a", "a role=other", "role-hash]: Invalid"},
		{"a", "a total=1", "pod-group-total-count]: Invalid"},
		{"a retriable-in-group=false", "a", "cannot change once it is false"},
		{"a running", "a running cpu=2", "cannot grow"},
	} {
		var old jobs.Object
		if test.old != "" {
			old = newPod(test.old)
		}
		if err := (Adapter{}).Validate(newPod(test.pod), old).ToAggregate(); test.flaw == "" {
			assert.NoError(t, err, test)
		} else {
			assert.ErrorContains(t, err, test.flaw, test)
		}
	}
}
