package events

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
)

func TestRecordsAnyKind(t *testing.T) {
	for want, object := range map[string]client.Object{
		"kueue.x-k8s.io/v1beta2 Workload": new(kueue.Workload),
		"batch/v1 Job":                    new(batchv1.Job),
		"v1 Pod":                          new(corev1.Pod),
		"ray.io/v1 RayJob":                &unstructured.Unstructured{Object: map[string]any{"apiVersion": "ray.io/v1", "kind": "RayJob"}},
	} {
		r := NewHostRecorder(nil)
		r.Record(object, Event{})
		require.Equal(t, want, r.backlog[0].object.APIVersion+" "+r.backlog[0].object.Kind)
	}
}

func TestHostEventsYieldToABurst(t *testing.T) {
	r := NewHostRecorder(nil)
	sizeAfter := func(arrivals int) int {
		for range arrivals {
			r.Record(new(kueue.Workload), Event{})
		}
		batch, _ := r.takeBatch()
		return len(batch)
	}
	require.Equal(t, 2, sizeAfter(2))
	require.Equal(t, 1, sizeAfter(100))
	require.Equal(t, 10, sizeAfter(0))
	for i := range 13 {
		r.backlog[i].at = time.Now().Add(-r.pace.patience)
	}
	require.Equal(t, 10, sizeAfter(50))
	require.Equal(t, 3, sizeAfter(50))
	require.Len(t, r.backlog, 200-1-10-13)
}
