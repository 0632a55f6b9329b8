package decision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
)

// Each sample adds 0.0003 of a GPU, which Kueue once rounded to nothing. The restarts go through the stored status.
func TestConsumptionAddsUpOverAWeek(t *testing.T) {
	s := &scenario{TB: t, world: newWorld(config.Default())}
	s.change([]string{"config"}, "{admissionFairSharing: {usageHalfLifeTime: 168h, usageSamplingInterval: 5m}}")
	s.change([]string{"flavor", "f"}, "")
	s.change([]string{"queue", "q", "f:gpu=1"}, "")
	s.change([]string{"submit", "w", "q", "1xgpu=1"}, "")
	s.settle()
	for sample := range 7 * 24 * 12 {
		require.Equal(t, s.now.Add(5*time.Minute), s.state.NextDue())
		s.now = s.state.NextDue()
		if sample%100 == 99 {
			s.change([]string{"restart"}, "")
		}
		s.settle()
	}
	require.Equal(t, "gpu=0.5000", s.consumed("q"))
}

func TestDeepCohortTree(t *testing.T) {
	const depth = 100
	s := &scenario{TB: t, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	for level := range depth {
		s.change([]string{"cohort", fmt.Sprint("c", level), "f:cpu=1"}, fmt.Sprintf("{parentName: c%d}", level+1))
	}
	s.change([]string{"queue", "q", "f:cpu=0"}, "{cohortName: c0}")
	s.change([]string{"submit", "w", "q", "1000-1xcpu=1"}, "")
	require.Equal(t, "w admitted: x100 f:cpu=100\n", s.settle())
}

// Above a small backlog, one Workload is tried for all of its shape. That must not disturb the order.
func TestLargeBacklogKeepsItsOrder(t *testing.T) {
	const backlog = 300
	s := &scenario{TB: t, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	s.change([]string{"queue", "rival", "f:cpu=0"}, "{cohortName: c}")
	s.change([]string{"queue", "q", "f:cpu=1"}, "{cohortName: c}")
	for i := range backlog {
		s.change([]string{"submit", fmt.Sprint("w", i), "q", "1xcpu=1"}, fmt.Sprintf("{nodeSelector: {shape: s%d}}", i%3))
	}
	s.settle()
	for i := 1; i < backlog; i++ {
		s.change([]string{"finish", fmt.Sprint("w", i-1)}, "")
		require.Equal(t, fmt.Sprintf("w%d admitted: x1 f:cpu=1\n", i), s.settle())
	}
}

func BenchmarkFinishAndAdmit(b *testing.B) {
	// No flavor uses node fit, so its plugins should cost nothing.
	for _, c := range []struct {
		backlog int
		plugins bool
	}{{100, false}, {100, true}, {100_000, true}} {
		b.Run(fmt.Sprint("backlog=", c.backlog, "/plugins=", c.plugins), func(b *testing.B) {
			w := newWorld(config.Default())
			if !c.plugins {
				w.plugins = nil
				w.restart()
			}
			w.put(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}})
			w.put(&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: kueue.ClusterQueueSpec{
				ResourceGroups: parseQuotas([]string{"f:pods=1"}), NamespaceSelector: &metav1.LabelSelector{},
			}})
			w.put(&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "q"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "q"}})
			step := func(submissions int) client.Object {
				for range submissions {
					w.put(&kueue.Workload{
						ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(w.revision)},
						Spec:       kueue.WorkloadSpec{QueueName: "q", PodSets: []kueue.PodSet{{Count: 1}}},
					})
				}
				w.deliver(len(w.undelivered))
				admission := w.state.Decide(w.now)[0]
				w.commit(admission)
				return admission.Workload
			}
			for running := step(c.backlog); b.Loop(); running = step(1) {
				w.delete(running)
			}
		})
	}
}
