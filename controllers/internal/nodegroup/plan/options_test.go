package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
)

// Each test here gives an option two values, and fails if they act alike. The tests in e2e/attached have the options
// enabled and mode, and package metrics has emitPerNodegroupMetrics.

// removal is a little more than it takes to remove a node by default.
const removal = 10*time.Minute + 2*time.Second

func TestExpander(t *testing.T) {
	// S wastes nothing on 3 nodes, and L wastes 0.25 + 0.625 on one.
	for expander, want := range map[string][]string{
		"least-waste":           {"s=3 l=0"},
		"least-nodes":           {"s=0 l=1"},
		"priority":              {"s=0 l=1"},
		"most-pods":             {"s=3 l=0", "s=0 l=1"},
		"random":                {"s=3 l=0", "s=0 l=1"},
		"most-pods,least-waste": {"s=3 l=0"},
		"priority,least-waste":  {"s=0 l=1"},
		"least-waste,priority":  {"s=3 l=0"},
		"most-pods,least-nodes": {"s=0 l=1"},
	} {
		got := sets.New[string]()
		for second := range 16 {
			w := newWorld(t, fmt.Sprintf("expander: %q", expander))
			w.now = w.now.Add(time.Duration(second) * time.Second)
			w.pool("s", "2 4Gi")
			w.pool("l", "8 32Gi").Spec.Priority = 1
			w.add(6, "web", "1 2Gi")
			w.soon()
			got.Insert(w.sizes())
		}
		assert.ElementsMatch(t, want, got.UnsortedList(), expander)
	}
}

func TestWasteOfTheExample(t *testing.T) {
	w := newWorld(t)
	w.pool("s", "2 4Gi")
	w.pool("l", "8 32Gi")
	p := &planner{Options: w.options, clock: &clock{now: w.now}, state: w.state()}
	p.readGroups()
	p.readNodes()
	p.setUpBoard()
	pods := []batch{{p.kindOf(NewPod(w.newPod("web", "1 2Gi")).shape), 6}}
	l, s := p.groups[0], p.groups[1]
	assert.Equal(t, option{s, 6, 3, 0}, p.weigh(s, pods))
	assert.Equal(t, option{l, 6, 1, 0.875}, p.weigh(l, pods))
}

func TestMostPodsPrefersTheGroupThatHelpsMore(t *testing.T) {
	for expander, want := range map[string]string{"most-pods": "s=0 l=1", "least-waste": "s=1 l=1"} {
		w := newWorld(t, "expander: "+expander)
		*w.pool("s", "2 4Gi").Spec.MaxSize = 1
		w.pool("l", "8 32Gi")
		w.add(6, "web", "1 2Gi")
		w.soon()
		assert.Equal(t, want, w.sizes(), expander)
	}
}

func TestBalanceSimilarNodeGroups(t *testing.T) {
	sizes := func(balance bool, edit func(a, b *pool)) string {
		w := newWorld(t, "expander: priority", fmt.Sprint("balanceSimilarNodeGroups: ", balance))
		a, b, c := w.pool("a", "4 1000Mi"), w.pool("b", "4 1000Mi"), w.pool("c", "4 1000Mi")
		c.Spec.Priority = 1
		for _, p := range w.pools {
			p.real.Labels = map[string]string{corev1.LabelTopologyZone: p.Name}
		}
		edit(a, b)
		w.filled(a, 1)
		w.filled(b, 3)
		w.filled(c, 6)
		w.add(1+3+6+4, "web", "4")
		w.soon()
		return w.sizes()
	}
	assert.Equal(t, "a=1 b=3 c=10", sizes(false, func(_, _ *pool) {}))
	assert.Equal(t, "a=4 b=4 c=6", sizes(true, func(_, _ *pool) {}))
	assert.Equal(t, "a=2 b=6 c=6", sizes(true, func(a, _ *pool) { *a.Spec.MaxSize = 2 }))
	assert.Equal(t, "a=4 b=4 c=6", sizes(true, func(a, _ *pool) { a.real.Allocatable = resources("4 985Mi") }), "memory within 1.5%")
	assert.Equal(t, "a=1 b=6 c=7", sizes(true, func(a, _ *pool) { a.real.Allocatable = resources("4 984Mi") }))
	assert.Equal(t, "a=1 b=6 c=7", sizes(true, func(a, _ *pool) { a.real.Allocatable = resources("4100m 1000Mi") }))
	assert.Equal(t, "a=1 b=6 c=7", sizes(true, func(a, _ *pool) { a.real.Labels["disk"] = "ssd" }))
}

func TestNewPodScaleUpDelay(t *testing.T) {
	for name, c := range map[string]struct {
		option string
		demand func(*world)
		wait   time.Duration
	}{
		"none":        {"0s", func(w *world) { w.add(1, "web", "1") }, 0},
		"a Pod":       {"2m", func(w *world) { w.add(1, "web", "1") }, 2 * time.Minute},
		"a request":   {"2m", func(w *world) { w.ask(1, "job", "1") }, 2 * time.Minute},
		"lengthened":  {"2m", func(w *world) { w.add(1, "web", "1", annotated(scaleUpDelayAnnotation, "5m")) }, 5 * time.Minute},
		"not shorter": {"2m", func(w *world) { w.add(1, "web", "1", annotated(scaleUpDelayAnnotation, "1s")) }, 2 * time.Minute},
		"unreadable":  {"2m", func(w *world) { w.add(1, "web", "1", annotated(scaleUpDelayAnnotation, "soon")) }, 2 * time.Minute},
	} {
		w := newWorld(t, "newPodScaleUpDelay: "+c.option)
		w.pool("a", "2 4Gi")
		c.demand(w)
		w.run(c.wait)
		assert.Equal(t, "a=0", w.sizes(), "%s: it must be strictly older", name)
		w.soon()
		assert.Equal(t, "a=1", w.sizes(), name)
	}
}

func TestMaxNodeProvisionTime(t *testing.T) {
	for _, limit := range []time.Duration{3 * time.Minute, 15 * time.Minute} {
		w := newWorld(t, fmt.Sprint("maxNodeProvisionTime: ", limit))
		gpu := w.pool("gpu", "4 16Gi 1")
		gpu.neverJoins = true
		r := w.ask(3, "job", "1 1Gi 1")
		w.run(limit)
		require.Equal(t, "False WaitingForNodes: Waiting for 3 nodes of group gpu", provisioned(r))
		w.soon()
		assert.Equal(t, []string{
			"ScaledUp: Grew from 0 to 3 nodes, for the ProvisioningRequest team/job",
			fmt.Sprintf("ScaleUpTimedOut: 3 nodes did not come within %s. The group backs off for 5m0s", limit),
			"ScaleUpReverted: Went back from 3 to 0 nodes, without those that never came",
		}, w.decisions)
		assert.Equal(t, fmt.Sprintf("True ScaleUpFailed: The group gpu could not grow, and no other can: 3 nodes did not come within %s", limit),
			conditionText(r.Status.Conditions, provisioning.Failed))
		assert.Contains(t, gpu.Status.Message, "Cannot grow: it backs off until")
		w.requireClean()
	}
}

// lightlyUsed is a node with one Pod, for which a node of no group has room.
func lightlyUsed(t *testing.T, option, requests string, edits ...podEdit) *world {
	var fields []string
	if option != "" {
		fields = append(fields, option)
	}
	w := newWorld(t, fields...)
	w.filled(w.pool("a", "4 16Gi"), 1)
	w.fixed("big", "100 1Ti 8")
	w.add(1, "web", requests, append(edits, on("a-0"))...)
	return w
}

func (w *world) shrinks() bool {
	w.run(removal)
	return w.pools[0].Replicas == 0
}

func TestScaleDownUtilizationThreshold(t *testing.T) {
	assert.True(t, lightlyUsed(t, "", "1 8Gi").shrinks(), "0.5 is at the threshold")
	assert.False(t, lightlyUsed(t, "", "1 9Gi").shrinks(), "0.5625 is above it")
	assert.False(t, lightlyUsed(t, "", "2250m 1Gi").shrinks())
	assert.True(t, lightlyUsed(t, `scaleDownUtilizationThreshold: "0.5625"`, "1 9Gi").shrinks())
	assert.False(t, lightlyUsed(t, `scaleDownUtilizationThreshold: "0.49"`, "1 8Gi").shrinks())

	for requests, want := range map[string]bool{"4 16Gi 1": true, "1 1Gi 2": false} {
		w := lightlyUsed(t, "", requests)
		w.nodes["a-0"].Status.Allocatable[nvidiaGPU] = resources("0 0 2")[nvidiaGPU]
		assert.Equal(t, want, w.shrinks(), "only GPUs count on a node that has them: %s", requests)
	}
}

func TestScaleDownDelayAfterAdd(t *testing.T) {
	for _, delay := range []time.Duration{10 * time.Minute, time.Hour} {
		w := newWorld(t, "scaleDownUnneededTime: 1m", fmt.Sprint("scaleDownDelayAfterAdd: ", delay))
		idle := w.filled(w.pool("idle", "2 4Gi"), 1)
		w.pool("busy", "8 32Gi")
		w.add(1, "web", "8")
		w.run(delay)
		assert.Empty(t, idle.Status.Removals, "the scale-up of another group counts")
		assert.Contains(t, conditionText(idle.Status.Conditions, v1alpha1.NodeGroupCanShrink), "False Paused")
		w.run(2 * time.Second)
		assert.Equal(t, "idle=0 busy=1", w.sizes())
	}
}

func TestScaleDownUnneededTime(t *testing.T) {
	for _, wait := range []time.Duration{time.Minute, 10 * time.Minute} {
		w := newWorld(t, fmt.Sprint("scaleDownUnneededTime: ", wait))
		w.filled(w.pool("a", "2 4Gi"), 1)
		w.run(wait - time.Second)
		assert.Equal(t, []string{candidateTaint}, w.marks("a-0"))
		w.add(1, "web", "2")
		w.soon()
		assert.Empty(t, w.marks("a-0"))
		w.end("web")
		w.run(wait - time.Second)
		assert.Empty(t, w.decisions, "the time begins again")
		w.run(2 * time.Second)
		assert.Equal(t, "a=0", w.sizes())
	}
}

func TestScaleDownUnreadyTime(t *testing.T) {
	for _, wait := range []time.Duration{time.Minute, 20 * time.Minute} {
		w := newWorld(t, fmt.Sprint("scaleDownUnreadyTime: ", wait))
		w.filled(w.pool("a", "2 4Gi"), 1)
		w.nodes["a-0"].Status.Conditions[0].Status = corev1.ConditionUnknown
		w.run(wait - time.Second)
		assert.Empty(t, w.decisions)
		w.run(2 * time.Second)
		assert.Equal(t, "a=0", w.sizes())
	}
}

func TestIgnoreDaemonSetsUtilization(t *testing.T) {
	assert.False(t, lightlyUsed(t, "", "3", ownedBy("DaemonSet", "")).shrinks())
	assert.True(t, lightlyUsed(t, "ignoreDaemonSetsUtilization: true", "3", ownedBy("DaemonSet", "")).shrinks())
}

func TestSkipNodesWithLocalStorage(t *testing.T) {
	scratch := newWorld(t).with("volumes: [{name: scratch, emptyDir: {}}]")
	assert.False(t, lightlyUsed(t, "", "1", scratch).shrinks())
	assert.True(t, lightlyUsed(t, "skipNodesWithLocalStorage: false", "1", scratch).shrinks())
}

func TestSkipNodesWithSystemPods(t *testing.T) {
	w := lightlyUsed(t, "", "1", system)
	w.run(time.Hour - removal)
	assert.False(t, w.shrinks())
	assert.True(t, w.shrinks(), "the Pod is an hour old")
	assert.True(t, lightlyUsed(t, "skipNodesWithSystemPods: false", "1", system).shrinks())
}

func TestSkipNodesWithCustomControllerPods(t *testing.T) {
	assert.False(t, lightlyUsed(t, "", "1", ownedBy("RayCluster", "")).shrinks())
	assert.True(t, lightlyUsed(t, "skipNodesWithCustomControllerPods: false", "1", ownedBy("RayCluster", "")).shrinks())
}

func TestCordonNodeBeforeTerminating(t *testing.T) {
	for option, want := range map[string][]string{"": {removalTaint, "cordoned"}, "cordonNodeBeforeTerminating: false": {removalTaint}} {
		w := lightlyUsed(t, option, "1")
		w.run(10 * time.Minute)
		assert.Equal(t, want, w.marks("a-0"))
		assert.Empty(t, w.evicted, "the taint comes first")
	}
}

func TestAWSUseStaticInstanceList(t *testing.T) {
	size := func(isStatic bool, instanceType string) string {
		w := newWorld(t, fmt.Sprint("awsUseStaticInstanceList: ", isStatic))
		a := w.pool("a", "3 14Gi")
		a.Spec.Template = &v1alpha1.NodeTemplate{InstanceType: instanceType}
		w.join("elsewhere", map[string]string{corev1.LabelInstanceTypeStable: instanceType}, a.real)
		w.add(12, "web", "1", w.with("nodeSelector: {pool: a}"))
		w.soon()
		return w.sizes() + ": " + a.Status.Message
	}
	assert.Equal(t, "a=3: Waiting for 3 nodes", size(true, "m5.xlarge"), "the table has 4 CPUs")
	assert.Equal(t, "a=4: Waiting for 4 nodes", size(false, "m5.xlarge"), "the live node has 3")
	assert.Equal(t, "a=4: Waiting for 4 nodes", size(false, "z9.huge"))
	assert.Equal(t, "a=0: Cannot grow: the instance type z9.huge is not known, and spec.template.allocatable has no cpu or memory", size(true, "z9.huge"))
}
