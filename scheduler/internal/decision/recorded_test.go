package decision_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/workload"
)

// recording is one line of the probe's files. See docs/testing.md.
type recording struct {
	Name    string
	Objects []json.RawMessage
	Steps   []struct {
		Submit *struct {
			Name, Queue, Tolerates string
			Priority, Count        int32
			MinCount               *int32
			Requests               corev1.ResourceList
			NodeSelector           map[string]string
		}
		Finish  string
		Holding []string
	}
}

// TestRecorded requires what a real Kueue decided with preemption, and with fair sharing. Where Kueue kept
// evicting, any outcome that settles is right. Victims give their quota back all at once, and one by one.
func TestRecorded(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, kueue.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	for pattern, settings := range map[string]*config.Settings{"preempt*.jsonl": config.Default(), "fair*.jsonl": fairSettings()} {
		paths, err := filepath.Glob("../../../e2e/testdata/" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			for line := range strings.Lines(string(content)) {
				var r recording
				require.NoError(t, json.Unmarshal([]byte(line), &r))
				t.Run(r.Name, func(t *testing.T) {
					for _, releasesAtOnce := range []int{1000, 1} {
						r.replay(t, newWorld(settings), decoder, releasesAtOnce)
					}
				})
			}
		}
	}
}

func (r recording) replay(t *testing.T, w *world, decoder runtime.Decoder, releasesAtOnce int) {
	for _, text := range r.Objects {
		object, err := runtime.Decode(decoder, text)
		require.NoError(t, err)
		if local, ok := object.(*kueue.LocalQueue); ok {
			local.Namespace = namespace
		}
		w.put(object.(client.Object))
	}
	for i, step := range r.Steps {
		w.now = w.now.Add(3 * time.Second)
		if job := step.Submit; job != nil {
			pod := corev1.PodSpec{NodeSelector: job.NodeSelector, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: job.Requests}}}}
			if job.Tolerates != "" {
				pod.Tolerations = []corev1.Toleration{{Key: job.Tolerates, Operator: corev1.TolerationOpExists}}
			}
			w.put(&kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: job.Name}, Spec: kueue.WorkloadSpec{
				QueueName: kueue.LocalQueueName(job.Queue), Priority: &job.Priority,
				PodSets: []kueue.PodSet{{Count: job.Count, MinCount: job.MinCount, Template: corev1.PodTemplateSpec{Spec: pod}}},
			}})
		} else {
			w.finish(get[*kueue.Workload](w.stored, namespace, step.Finish))
		}
		for cycles := 0; len(w.undelivered) > 0; cycles++ {
			require.Less(t, cycles, 200, "step %d does not settle", i+1)
			w.deliver(len(w.undelivered))
			for _, write := range w.state.Decide(w.now) {
				t.Log("step", i+1, describe(write))
				w.commit(write)
			}
			if leaving := w.leaving(); len(w.undelivered) == 0 {
				for _, victim := range leaving[:min(len(leaving), releasesAtOnce)] {
					w.release(victim)
				}
			}
		}
		if !slices.Equal(step.Holding, []string{"preemption loop"}) {
			require.Equal(t, step.Holding, holding(w), "step %d, with %d releases at once", i+1, releasesAtOnce)
		}
	}
}

func holding(w *world) []string {
	all := []string{}
	for _, wl := range list[*kueue.Workload](w.stored) {
		if workload.HoldsQuota(wl) {
			set := wl.Status.Admission.PodSetAssignments[0]
			text := fmt.Sprintf("%s x%d", wl.Name, *set.Count)
			for _, name := range slices.Sorted(maps.Keys(set.Flavors)) {
				text += fmt.Sprintf(" %s=%s", name, set.Flavors[name])
			}
			all = append(all, text)
		}
	}
	return all
}
