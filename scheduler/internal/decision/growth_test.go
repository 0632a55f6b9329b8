package decision_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/scheduler/internal/decision"
)

// fullTree is the tree of `probe growth`: each queue runs two Workloads, one of them on borrowed quota, and has 33 of
// three shapes waiting.
type fullTree struct {
	*scenario
	queues int
	// running is oldest first.
	running []*kueue.Workload
	specs   []kueue.WorkloadSpec
}

func newFullTree(b *testing.B, queues int, deep bool) *fullTree {
	t := &fullTree{scenario: &scenario{TB: b, world: newWorld(fairSettings())}, queues: queues}
	t.change([]string{"flavor", "f"}, "")
	t.change([]string{"cohort", "c", fmt.Sprint("f:cpu=", queues)}, "")
	for i := range queues {
		cohort := "c"
		for span := 1; deep && span*5 < queues; span *= 5 {
			parent := cohort
			cohort = fmt.Sprint(parent, i/span%5)
			t.change([]string{"cohort", cohort}, fmt.Sprintf("{parentName: %s}", parent))
		}
		t.change([]string{"queue", fmt.Sprint("q", i), "f:cpu=1"},
			fmt.Sprintf("{cohortName: %s, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}}", cohort))
	}
	for shape := range 3 {
		t.specs = append(t.specs, t.parseWorkload("", []string{"1xcpu=1"}, fmt.Sprintf("{nodeSelector: {shape: s%d}}", shape)))
	}
	for i := range 35 * queues {
		t.submit(kueue.LocalQueueName(fmt.Sprint("q", i%queues)), i/queues, 0)
	}
	require.Equal(b, 2*queues, t.rest())
	return t
}

func (t *fullTree) submit(queue kueue.LocalQueueName, shape int, priority int32) {
	w := &kueue.Workload{Spec: t.specs[shape%len(t.specs)]}
	w.Namespace, w.Name, w.Spec.QueueName, w.Spec.Priority = namespace, fmt.Sprint("w", t.revision), queue, &priority
	t.put(w)
}

// rest stores all writes, releases victims, and returns how many were admitted.
func (t *fullTree) rest() (admitted int) {
	for len(t.undelivered) > 0 {
		t.deliver(len(t.undelivered))
		for _, write := range append(t.state.Decide(t.now), t.state.Explain(t.now, len(t.stored))...) {
			switch t.write(write.Workload); write.Kind {
			case decision.Admission:
				t.running, admitted = append(t.running, write.Workload), admitted+1
			case decision.Preemption:
				t.release(write.Workload)
			}
		}
		t.state.TakeChanged()
	}
	return admitted
}

func BenchmarkFullTree(b *testing.B) {
	for _, queues := range []int{30, 300, 3000} {
		for _, deep := range []bool{false, true} {
			b.Run(fmt.Sprint("queues=", queues, "/deep=", deep), func(b *testing.B) {
				t := newFullTree(b, queues, deep)
				b.Run("finish", func(b *testing.B) {
					for b.Loop() {
						done := t.running[0]
						t.running = t.running[1:]
						t.delete(done)
						require.Equal(b, 1, t.rest())
						t.submit(done.Spec.QueueName, t.revision, 0)
						t.rest()
					}
				})
				b.Run("preempt", func(b *testing.B) {
					for b.Loop() {
						t.submit("q1", 0, 1)
						require.Equal(b, 1, t.rest())
						t.delete(t.running[len(t.running)-1])
						t.rest()
					}
				})
				// The newcomer's queue takes both slots, and every other head finds a victim in it.
				b.Run("rebalance", func(b *testing.B) {
					for b.Loop() {
						t.running = slices.DeleteFunc(t.running, func(w *kueue.Workload) bool { return t.stored[client.KeyOf(w)] != w })
						for _, done := range t.running[:2] {
							t.delete(done)
							t.submit("q2", t.revision, 0)
						}
						t.rest()
					}
				})
				b.Run("restart", func(b *testing.B) {
					for b.Loop() {
						b.StopTimer()
						t.restart()
						b.StartTimer()
						t.state.Decide(t.now)
					}
				})
				// This one leaves a longer backlog, so it is last.
				b.Run("arrive", func(b *testing.B) {
					for b.Loop() {
						t.submit("q0", t.revision, 0)
						t.rest()
					}
				})
			})
		}
	}
}
