package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/workload"
)

func TestAJobHasThePlaceOfItsOldestObject(t *testing.T) {
	var l line
	for _, pod := range []struct{ job, name, second string }{{"group", "a", "3"}, {"late", "d", "2"}, {"tied", "c", "2"}, {"group", "b", "1"}} {
		stamp := map[string]string{workload.QueuedAtAnnotation: "2026-01-01T00:00:0" + pod.second + "Z"}
		l.add(key{name: pod.job}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.name, Annotations: stamp}})
	}
	require.Equal(t, []key{{name: "group"}, {name: "tied"}, {name: "late"}}, l.keys())
}
