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
	require.Equal(t, busyBatch, sizeAfter(100))
	require.Equal(t, quietBatch, sizeAfter(0))
	r.backlog[0].at = time.Now().Add(-patience)
	require.Equal(t, quietBatch, sizeAfter(100))
	require.Len(t, r.backlog, 200-busyBatch-2*quietBatch)
}
