package nodefit

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

var seeds = flag.Uint64("seeds", 30, "how many random histories to check")

// TestInvariants checks a cluster after each step of a random history, in the language of the scenarios.
func TestInvariants(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			h := &history{scenario: newScenario(t, nil), Rand: rand.New(rand.NewPCG(seed, 0)), present: map[string]string{}}
			defer func() {
				if t.Failed() {
					t.Log(strings.Join(h.lines, "\n"))
				}
			}()
			for range 150 {
				h.step()
				h.checkHolds()
				h.checkAgainstRebuild()
			}
			h.checkNothingIsLeft()
		})
	}
}

type history struct {
	*scenario
	*rand.Rand
	lines []string
	// present is the line that last set each object, by kind and name.
	present map[string]string
}

func (h *history) pick(choices ...string) string { return choices[h.IntN(len(choices))] }

func (h *history) name(prefix string) string { return fmt.Sprint(prefix, h.IntN(4)) }

func (h *history) needs() string {
	return fmt.Sprintf("cpu=%d %s", h.IntN(4), h.pick("", "", "port=80", "pool=x", "claim="+h.name("c"), "ebs="+h.name("v"), "scratch="+h.pick("", "s0")))
}

func (h *history) sets() string {
	return fmt.Sprint(1+h.IntN(3), " ", h.needs(), h.pick("", "", " + 1 "+h.needs()))
}

func (h *history) event() string {
	n, volume := h.name("n"), h.name("v")
	node := fmt.Sprintf("node %s cpu=%d attachable-volumes-aws-ebs=2 pool=%s", n, 2+h.IntN(6), h.pick("x", "y"))
	pod := fmt.Sprintf("pod %s %s %s %s %s", h.name(h.pick("p", "q")), n, h.pick("", "for="+h.name(h.pick("w", "w", "o"))+h.pick("/0", "/1")), h.pick("", "", "", "leaving"), h.needs())
	return h.pick(node, node, pod, pod, pod,
		fmt.Sprintf("csinode %s %s=%d", n, h.pick("d", "ebs.csi.aws.com"), 1+h.IntN(3)), "driver d",
		fmt.Sprintf("class %s %s %s", h.pick("s0", "s1"), h.pick("d", "kubernetes.io/aws-ebs"), h.pick("", "default")),
		fmt.Sprintf("pv %s %s", volume, h.pick("d", "{spec: {awsElasticBlockStore: {volumeID: "+volume+"}}}")),
		fmt.Sprintf("claim %s %s", h.name("c"), h.pick("", "{storageClassName: s0}", "{volumeName: "+volume+"}")),
		fmt.Sprintf("attachment %s %s %s", h.name("a"), n, volume),
		"reserve "+h.name("w")+" "+h.sets(), "release "+h.name("w"), "adopt "+h.name("w")+" "+h.name("o"),
	)
}

// step makes a few changes, and checks that a refusal which they have lifted is woken.
func (h *history) step() {
	question := h.podSets(strings.Fields(fmt.Sprint(1+h.IntN(6), " ", h.needs())), "")
	h.TakeChanges()
	_, refusal := h.Fit(question)
	victim := keyOf(h.name("w"))
	_, despite := h.FitWithout(question, []types.NamespacedName{victim})
	var woken, wokenToPreempt bool
	showChanges := func() {
		changes := h.TakeChanges()
		woken = woken || refusal == nil || changes.CouldHelp(refusal, false)
		wokenToPreempt = wokenToPreempt || despite == nil || changes.CouldHelpWithout(despite, func(key types.NamespacedName) bool { return key == victim })
	}
	for range 1 + h.IntN(4) {
		if h.IntN(2) == 0 {
			showChanges()
		}
		line := h.event()
		words := strings.Fields(line)
		key := words[0] + " " + words[1]
		switch {
		case words[0] == "reserve" || words[0] == "release" || words[0] == "adopt":
		case h.IntN(4) == 0:
			line = "delete " + key
			delete(h.present, key)
		default:
			h.present[key] = line
			// A Pod that kube-scheduler would not have bound can lend a full node a volume. That wakes nobody.
			if words[0] == "pod" && (strings.Contains(line, "claim=") || strings.Contains(line, "ebs=")) {
				refusal, despite = nil, nil
			}
		}
		h.lines = append(h.lines, line)
		h.do(line)
	}
	showChanges()
	if _, again := h.Fit(question); again == nil {
		require.True(h.t, woken, "not woken: %s", refusal)
	}
	if _, again := h.FitWithout(question, []types.NamespacedName{victim}); again == nil {
		require.True(h.t, wokenToPreempt, "not woken to preempt %s: %s", victim, despite)
	}
	h.lines = append(h.lines, "without "+h.name("w")+" "+h.sets())
	h.do(h.lines[len(h.lines)-1])
}

// checkHolds wants each admitted pod bound, or held where it fits, or without room anywhere.
func (h *history) checkHolds() {
	for _, w := range h.workloads {
		for _, hold := range w.holds {
			bound := int32(0)
			for _, pod := range h.pods {
				if (pod.Workload == w.key.Name || pod.Workload != "" && pod.Workload == w.adopted) && (len(w.holds) == 1 || pod.PodSet == hold.set.Name) {
					bound++
				}
			}
			placed := int32(0)
			for _, n := range h.nodes {
				count := int32(n.held[hold])
				if placed += count; count > 0 {
					require.NotNil(h.t, n.object)
					for _, request := range hold.needs.requests {
						require.False(h.t, n.resource(request.name).requested.Exceeds(n.resource(request.name).allocatable), "%s is overbooked", n.name)
					}
				}
			}
			wanted := max(hold.set.Count-bound, 0)
			require.LessOrEqual(h.t, placed, wanted)
			if one := hold.set; placed < wanted && len(hold.needs.inline)+len(hold.needs.sources) == 0 {
				one.Count = 1
				_, refusal := h.Fit([]PodSet{one})
				require.NotNil(h.t, refusal, "%s has a pod without a node, beside free room", w.key)
			}
		}
	}
}

// checkAgainstRebuild gives a new cluster the present objects in another order, and the same stand-ins.
func (h *history) checkAgainstRebuild() {
	rebuilt := newScenario(h.t, nil)
	keys := slices.Sorted(maps.Keys(h.present))
	h.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	for _, key := range keys {
		rebuilt.do(h.present[key])
	}
	for _, n := range h.nodes {
		for hold, count := range n.held {
			rebuilt.occupy(rebuilt.node(n.name), &hold.needs, int32(count))
		}
	}
	require.Equal(h.t, tallies(rebuilt.Cluster), tallies(h.Cluster))
}

func tallies(c *Cluster) (lines []string) {
	for _, n := range c.nodes {
		lines = append(lines, fmt.Sprint(n.name, n.residents, n.attachments, n.ports, n.slots.uses))
		for _, r := range n.resources {
			if r != (nodeResource{name: r.name}) {
				lines = append(lines, fmt.Sprint(n.name, r.name.Value(), r.allocatable, r.requested))
			}
		}
		for _, t := range n.slots.pools {
			if t != (poolTally{pool: t.pool}) {
				lines = append(lines, fmt.Sprint(n.name, t))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func (h *history) checkNothingIsLeft() {
	for key := range h.present {
		h.do("delete " + key)
	}
	for key := range h.workloads {
		h.Release(key)
	}
	h.TakeChanges()
	empty := New(h.plugins)
	empty.plugins, empty.holdsMade, h.plugins, h.listed = nil, h.holdsMade, nil, nil
	require.Equal(h.t, empty, h.Cluster)
}
