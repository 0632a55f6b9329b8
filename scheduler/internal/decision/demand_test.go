package decision

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestPodShapeLeavesThePodAsItWas(t *testing.T) {
	// A quantity remembers its text once it has been encoded.
	pod := &corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("8Gi"))}}}}}
	before := pod.DeepCopy()
	(&demand{sets: []podSet{{pod: pod}}}).podShape()
	require.Equal(t, before, pod)
}
