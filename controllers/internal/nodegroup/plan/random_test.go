package plan

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
)

var seeds = flag.Int("seeds", 40, "how many random histories TestRandomHistories plays")

// TestRandomHistories relies on the world's own checks at each write, and then looks at how things settle.
func TestRandomHistories(t *testing.T) {
	var grown, shrunk, evicted int
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			h := newHistory(t, uint64(seed))
			for step := range 40 {
				h.change(fmt.Sprint("p", step))
				h.run(pick(h.random, time.Second, 30*time.Second, 3*time.Minute, 20*time.Minute))
			}
			h.requireRest()
			evicted += len(h.evicted)
			for _, p := range h.pools {
				for i := 1; i < len(p.resizes); i++ {
					if p.resizes[i] > p.resizes[i-1] {
						grown++
					} else {
						shrunk++
					}
				}
			}
		})
	}
	t.Logf("%d scale-ups, %d scale-downs and %d evictions", grown, shrunk, evicted)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type history struct {
	*world
	random *rand.Rand
	names  []string
	// backups has an earlier status of each group.
	backups map[*pool]v1alpha1.NodeGroupStatus
}

func newHistory(t *testing.T, seed uint64) *history {
	r := rand.New(rand.NewPCG(seed, 1))
	h := &history{random: r, backups: map[*pool]v1alpha1.NodeGroupStatus{}, world: newWorld(t,
		"expander: "+pick(r, "random", "least-waste", "most-pods", "least-nodes", "priority"), "balanceSimilarNodeGroups: "+pick(r, "true", "false"),
		"scaleDownUnneededTime: "+pick(r, "0s", "1m", "10m"), "scaleDownDelayAfterAdd: "+pick(r, "0s", "10m"), "maxNodeProvisionTime: "+pick(r, "2m", "15m"),
		"scaleDownUtilizationThreshold: "+pick(r, `"0.5"`, `"0.5"`, `"1"`), "cordonNodeBeforeTerminating: "+pick(r, "true", "false"),
	)}
	for i := range 1 + r.IntN(4) {
		p := h.pool(fmt.Sprint("g", i), pick(r, "4 16Gi", "4 16Gi", "8 16Gi", "8 32Gi 2"))
		p.Spec.MinSize, p.Spec.Priority = pick[int32](r, 0, 0, 1, 2), r.Int32N(2)
		*p.Spec.MaxSize = p.Spec.MinSize + r.Int32N(8)
		if r.IntN(4) == 0 {
			p.Spec.Template = &v1alpha1.NodeTemplate{Allocatable: p.real.Allocatable.DeepCopy()}
			maps.Copy(p.Spec.Template.Allocatable, resources("16 64Gi"))
		}
	}
	h.budget("team", 1)
	h.mayWrite = func() bool { return r.IntN(15) > 0 }
	return h
}

func (h *history) change(name string) {
	r := h.random
	p, count, requests := pick(r, h.pools...), 1+r.IntN(4), pick(r, "500m 1Gi", "1 2Gi", "1 8Gi", "3 2Gi", "6 2Gi", "1 1Gi 1")
	protected := labelled(protectedLabel, "")
	switch r.IntN(16) {
	case 0, 1:
		h.add(count, name, requests)
	case 2:
		h.add(count, name, requests, h.with("nodeSelector: {pool: "+p.Name+"}"))
	case 3:
		h.add(count, name, requests, labelled("app", "db"))
	case 4:
		h.add(1, name, requests, protected, pick(r, bare, annotated(safeToEvictAnnotation, "false"), ownedBy("RayCluster", ""), h.with("volumes: [{name: a, emptyDir: {}}]")))
	case 5:
		h.add(count, name, "1", protected, h.admit(name, count), annotated(safeToEvictAnnotation, "true"))
	case 6:
		h.ask(int32(count), name, requests)
	case 7, 8, 9, 10:
		if len(h.names) > 0 {
			i := r.IntN(len(h.names))
			h.finish(h.names[i])
			h.names = slices.Delete(h.names, i, i+1)
		}
		return
	case 11:
		p.neverJoins, p.isStuck, p.refuses = r.IntN(3) == 0, r.IntN(3) == 0, r.IntN(5) == 0
		return
	case 12:
		h.Budgets[0].Status.DisruptionsAllowed = r.Int32N(2)
		return
	case 13:
		// The first time this loses the status, and later it restores an old one.
		p.Status, h.backups[p] = h.backups[p], p.Status
		return
	default:
		p.Spec.MinSize = r.Int32N(min(*p.Spec.MaxSize, 2) + 1)
		return
	}
	h.names = append(h.names, name)
}

func (h *history) finish(name string) {
	h.end(name)
	h.Workloads = slices.DeleteFunc(h.Workloads, func(w *kueue.Workload) bool { return w.Name == name })
	h.Requests = slices.DeleteFunc(h.Requests, func(r *provisioning.Request) bool { return r.Name == name })
}

func (h *history) requireRest() {
	for _, p := range h.pools {
		p.neverJoins, p.isStuck, p.refuses = false, false, false
	}
	h.run(12 * time.Hour)
	writes, decisions := h.writes, len(h.decisions)
	h.run(24 * time.Hour)
	require.Equal(h, writes, h.writes, "it flaps: %v", h.decisions[decisions:])
	h.requireClean()
	for _, p := range h.pools {
		require.True(h, p.Spec.MinSize <= p.Replicas && p.Replicas <= *p.Spec.MaxSize, h.sizes())
		empty := &corev1.Node{Status: corev1.NodeStatus{Allocatable: p.real.Allocatable, Conditions: []corev1.NodeCondition{{Status: corev1.ConditionTrue}}}}
		empty.Name, empty.Labels = "empty", p.Spec.NodeSelector
		for _, pod := range h.podsOn("") {
			require.False(h, p.Replicas < *p.Spec.MaxSize && h.takes(empty, pod), "%s waits, and %s could grow for it", pod.Name, p.Name)
		}
	}
	for _, name := range h.names {
		h.finish(name)
	}
	h.run(2 * time.Hour)
	for _, p := range h.pools {
		require.Equal(h, p.Spec.MinSize, p.Replicas, p.Name)
	}
}
