package decision_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/internal/decision"
)

// playCrowded is a random history of one tree with more queues and a longer backlog than TestInvariants has, and with
// few shapes, so that crowds form. It calls decided with the writes of each decision.
func playCrowded(t *testing.T, seed uint64, decided func(*history, []*decision.Write)) {
	const queues, cohorts = 10, 5
	h := &history{T: t, Rand: rand.New(rand.NewPCG(seed, 1)), preempts: true}
	settings := pick(h, config.Default(), fairSettings(), fairSettings())
	if fair := settings.FairSharing; fair != nil {
		both := fair.PreemptionStrategies
		fair.PreemptionStrategies = pick(h, both, both, both[:1], both[1:])
	}
	h.world = newWorld(settings)
	h.putFlavor(0)
	h.putFlavor(1)
	putCohort := func(i int) {
		spec := kueue.CohortSpec{ResourceGroups: h.quotas(4, i > 0), FairSharing: h.weight()}
		if i > 0 {
			spec.ParentName = kueue.CohortReference(fmt.Sprint("c", h.IntN(i)))
		}
		h.put(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i)}, Spec: spec})
	}
	putQueue := func(i int) {
		h.putQueue(i)
		q := get[*kueue.ClusterQueue](h.stored, "", fmt.Sprint("q", i))
		q.Spec.CohortName = kueue.CohortReference(fmt.Sprint("c", h.IntN(cohorts)))
	}
	for i := range cohorts {
		putCohort(i)
	}
	for i := range queues {
		putQueue(i)
	}
	kinds := []*kueue.Workload{h.newWorkload(), h.newWorkload(), h.newWorkload(), h.newWorkload()}
	submit := func() {
		w := pick(h, kinds...).DeepCopy()
		w.Name, w.Spec.QueueName = fmt.Sprint("w", h.revision), kueue.LocalQueueName(fmt.Sprint("q", h.IntN(queues)))
		h.put(w)
	}
	for range 200 {
		submit()
	}
	for range 60 {
		holders := slices.DeleteFunc(list[*kueue.Workload](h.stored), func(w *kueue.Workload) bool { return !workload.HoldsQuota(w) })
		switch choice := h.IntN(100); {
		case choice < 2:
			putCohort(h.IntN(cohorts))
		case choice < 4:
			putQueue(h.IntN(queues))
		case choice < 10 && len(holders) > 0:
			w := pick(h, holders...).DeepCopy()
			w.Spec.Priority = new(h.Int32N(3))
			h.put(w)
		case choice < 65 && len(holders) > 0:
			h.finish(pick(h, holders...))
		default:
			submit()
		}
		for _, w := range h.leaving() {
			if h.IntN(2) == 0 {
				h.release(w)
			}
		}
		h.now = h.now.Add(time.Second)
		h.deliver(len(h.undelivered))
		writes := append(h.state.Decide(h.now), h.state.Explain(h.now, 1000)...)
		decided(h, writes)
		for _, write := range writes {
			h.commit(write)
		}
	}
}

func TestShortcutsChangeNoChoice(t *testing.T) {
	for seed := range *seeds / 16 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			playCrowded(t, seed, func(h *history, _ []*decision.Write) { h.state.CheckShortcuts(t) })
		})
	}
}
