package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/workload"
)

// budget is for the Pods with the label app=db.
func (w *world) budget(namespace string, allowed int) *policyv1.PodDisruptionBudget {
	w.Budgets = append(w.Budgets, parse[policyv1.PodDisruptionBudget](w,
		fmt.Sprintf("{metadata: {namespace: %s, name: db}, spec: {selector: {matchLabels: {app: db}}}, status: {disruptionsAllowed: %d}}", namespace, allowed)))
	return w.Budgets[len(w.Budgets)-1]
}

// admit adds an admitted Workload whose pods take 1 CPU, and returns what makes a Pod one of its.
func (w *world) admit(name string, pods int) podEdit {
	w.Workloads = append(w.Workloads, parse[kueue.Workload](w, fmt.Sprintf(`
metadata: {namespace: team, name: %[1]s, ownerReferences: [{kind: Job, uid: %[1]s, controller: true}]}
spec: {podSets: [{name: main, count: %d, template: {spec: {containers: [{resources: {requests: {cpu: 1}}}]}}}]}
status: {admission: {podSetAssignments: [{name: main, flavors: {cpu: flavor}}]}, conditions: [{type: Admitted, status: "True"}]}`, name, pods)))
	return ownedBy("Job", w.Workloads[len(w.Workloads)-1].OwnerReferences[0].UID)
}

func (p *pool) kept() (reason string) {
	for _, kept := range p.Status.KeptNodes {
		reason += kept.Reason
	}
	return reason
}

func TestWhichPodsKeepANode(t *testing.T) {
	db, safe, unsafe := labelled("app", "db"), annotated(safeToEvictAnnotation, "true"), annotated(safeToEvictAnnotation, "false")
	with := newWorld(t).with
	disks := with("volumes: [{name: a, hostPath: {path: /}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {medium: Memory}}]")
	longGone := func(pod *corev1.Pod) {
		pod.DeletionTimestamp = &metav1.Time{Time: pod.CreationTimestamp.Add(-time.Minute)}
	}
	for name, c := range map[string]struct {
		edits   []podEdit
		budgets []int
		want    string
	}{
		"plain":                {},
		"of a Job":             {edits: []podEdit{ownedBy("Job", "")}},
		"mirror":               {edits: []podEdit{bare, unsafe, annotated(corev1.MirrorPodAnnotationKey, "hash")}},
		"daemon":               {edits: []podEdit{ownedBy("DaemonSet", ""), unsafe, disks}},
		"long terminating":     {edits: []podEdit{bare, unsafe, longGone}},
		"safe":                 {edits: []podEdit{bare, system, disks, safe}},
		"bare":                 {edits: []podEdit{bare, unsafe}, want: "has no controller"},
		"custom":               {edits: []podEdit{ownedBy("RayCluster", "")}, want: "is controlled by a RayCluster"},
		"system":               {edits: []podEdit{system, unsafe}, want: "is a system pod without a PodDisruptionBudget, and under an hour old"},
		"system with a budget": {edits: []podEdit{system, db}, budgets: []int{1}},
		"unsafe":               {edits: []podEdit{unsafe, disks}, want: "is annotated as not safe to evict"},
		"host path":            {edits: []podEdit{disks}, want: "has the local volume a"},
		"one expendable":       {edits: []podEdit{disks, annotated(safeVolumesAnnotation, "a")}, want: "has the local volume b"},
		"all expendable":       {edits: []podEdit{disks, annotated(safeVolumesAnnotation, "a, b")}},
		"exhausted budget":     {edits: []podEdit{db}, budgets: []int{0}, want: "has the PodDisruptionBudget db, which allows no disruption"},
		"another's budget":     {budgets: []int{0}},
		"two budgets":          {edits: []podEdit{db}, budgets: []int{1, 1}, want: "has several PodDisruptionBudgets, so the host would refuse to evict it"},
		"spread": {
			edits: []podEdit{with("topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule}]")},
			want:  "may not fit elsewhere, since Sluice cannot check its topology spread",
		},
		"of a lost Workload": {edits: []podEdit{safe, labelled(workload.PodSetLabel, "main")}, want: "runs for a Workload"},
	} {
		w := lightlyUsed(t, "", "1", c.edits...)
		for _, allowed := range c.budgets {
			w.budget(w.pods[0].Namespace, allowed)
		}
		if c.want != "" {
			c.want = "The Pod " + w.pods[0].Namespace + "/web-0 " + c.want
		}
		assert.Equal(t, c.want == "", w.shrinks(), name)
		assert.Equal(t, c.want, w.pools[0].kept(), name)
	}
}

func TestWhatElseKeepsANode(t *testing.T) {
	for want, setUp := range map[string]func(*world){
		"It is annotated " + scaleDownDisabledAnnotation: func(w *world) { w.nodes["a-0"].Annotations = map[string]string{scaleDownDisabledAnnotation: "true"} },
		"Its pods do not fit on other nodes":             func(w *world) { delete(w.nodes, "big") },
		"No Machine of the target is known to be its":    func(w *world) { w.nodes["a-0"].Spec.ProviderID = "" },
		"The Pod team/job-0 runs for the Workload job": func(w *world) {
			w.add(1, "job", "1", w.admit("job", 1), annotated(safeToEvictAnnotation, "true"), on("a-0"))
		},
		"It is booked for the Workload team/job": func(w *world) {
			w.admit("job", 1)
			w.Flavors = append(w.Flavors, parse[kueue.ResourceFlavor](t, "{metadata: {name: flavor}, spec: {nodeLabels: {pool: a}}}"))
		},
		"It is booked for the ProvisioningRequest team/job": func(w *world) { w.ask(1, "job", "1", w.with("nodeSelector: {pool: a}")) },
	} {
		w := lightlyUsed(t, "scaleDownUnneededTime: 1m", "1")
		setUp(w)
		w.run(5 * time.Minute)
		assert.Equal(t, "a=1", w.sizes(), want)
		assert.Equal(t, want, w.pools[0].kept())
	}
}

func TestMachineMustBeNameable(t *testing.T) {
	for want, setUp := range map[string]func(*pool){
		"GrowOnly":      func(p *pool) { p.GrowOnly = "it has no Machines" },
		"RollingOut":    func(p *pool) { p.Machines[1].Set = "newer" },
		"MachineMarked": func(p *pool) { p.Machines[1].IsMarkedByAnother = true },
	} {
		w := newWorld(t)
		a := w.filled(w.pool("a", "2 4Gi"), 2)
		setUp(a)
		w.run(time.Hour)
		assert.Empty(t, a.resizes)
		assert.Contains(t, conditionText(a.Status.Conditions, v1alpha1.NodeGroupCanShrink), "False "+want)
	}
}

func TestPodsAreGatheredOnTheNodesThatStay(t *testing.T) {
	w := newWorld(t)
	a := w.filled(w.pool("a", "4 16Gi"), 5)
	for i := range 5 {
		w.add(1, fmt.Sprint("web", i), "1", on(fmt.Sprint("a-", i)))
	}
	w.run(10 * time.Minute)
	assert.Len(t, a.Status.Removals, 1, "one drain at a time")
	w.run(2 * time.Hour)
	assert.Equal(t, []int32{4, 3, 2}, a.resizes)
	assert.Empty(t, w.podsOn(""))
}

func TestPodsThatMustBeAloneStayApart(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "4 16Gi")
	w.add(2, "db", "1", w.with(alone), labelled("app", "db"))
	w.run(time.Hour)
	w.add(1, "third", "1", w.with(alone), labelled("app", "db"))
	w.run(time.Hour)
	assert.Equal(t, []int32{2, 3}, a.resizes)
}

func TestTenNodesGoAtATime(t *testing.T) {
	w := newWorld(t)
	a := w.filled(w.pool("a", "4 16Gi"), 25)
	w.run(time.Hour)
	assert.Equal(t, []int32{15, 5, 0}, a.resizes)
}

// draining is a node that has just been tainted, whose Pod a budget will not let go.
func draining(t *testing.T) (*world, *policyv1.PodDisruptionBudget) {
	w := lightlyUsed(t, "", "1", labelled("app", "db"))
	budget := w.budget("team", 1)
	w.run(10 * time.Minute)
	budget.Status.DisruptionsAllowed = 0
	w.run(time.Minute)
	require.Equal(t, []string{removalTaint, "cordoned"}, w.marks("a-0"))
	return w, budget
}

func TestDrainWaitsForABudget(t *testing.T) {
	w, budget := draining(t)
	budget.Status.DisruptionsAllowed = 1
	w.run(evictionInterval)
	assert.Equal(t, "a=0", w.sizes())
	assert.Equal(t, []string{"web-0"}, w.evicted)
}

func TestFailedDrainPausesAllGroups(t *testing.T) {
	w, _ := draining(t)
	w.run(2 * time.Minute)
	w.filled(w.pool("idle", "100m 1Gi"), 1)
	w.run(drainTimeout - 3*time.Minute)
	assert.Equal(t, "ScaleDownFailed: Gave up on removing the node a-0 after 12m0s: the Pod team/web-0 has not left. No group shrinks for 3m0s", w.decisions[len(w.decisions)-1])
	w.run(pauseAfterFailure - time.Second)
	w.requireClean()
	assert.Equal(t, "a=1 idle=1", w.sizes())
	w.run(2 * time.Second)
	assert.Equal(t, "a=1 idle=0", w.sizes())
}

func TestDrainIsCalledOff(t *testing.T) {
	for want, change := range map[string]func(*world){
		"the Pod team/job-0 runs for the Workload job": func(w *world) { w.add(1, "job", "1", w.admit("job", 1), on("a-0")) },
		"its pods no longer fit on other nodes":        func(w *world) { delete(w.nodes, "big") },
		"the group would be below its minimum":         func(w *world) { w.pools[0].Spec.MinSize = 1 },
		"the group is growing":                         func(w *world) { w.add(1, "new", "4", w.with("nodeSelector: {pool: a}")) },
		"the host is away":                             func(w *world) { w.pools[0].Fault = "the host is away" },
	} {
		w, _ := draining(t)
		change(w)
		w.soon()
		assert.Contains(t, w.decisions, "ScaleDownCancelled: Keeping the node a-0 after all: "+want)
		w.requireClean()
	}
}

func TestNodeIsRestoredWithoutAnyRecord(t *testing.T) {
	w, _ := draining(t)
	w.pools = nil
	w.soon()
	assert.Empty(t, w.marks("a-0"))

	w = lightlyUsed(t, "", "1")
	theirs := corev1.NodeSpec{Unschedulable: true, ProviderID: "test://a-0"}
	w.nodes["a-0"].Spec, w.nodes["big"].Spec.Taints = theirs, []corev1.Taint{{Key: removalTaint, Value: "1700000000", Effect: corev1.TaintEffectPreferNoSchedule}}
	w.run(10 * time.Minute)
	require.Contains(t, w.marks("a-0"), removalTaint)
	w.pools = nil
	w.soon()
	assert.Equal(t, []string{"cordoned"}, w.marks("a-0"), "the cordon was not Sluice's")
	assert.Equal(t, []string{removalTaint}, w.marks("big"), "nor is this taint")
}

func TestDrainWaitsForCompletion(t *testing.T) {
	w := lightlyUsed(t, "", "1", annotated(safeToEvictAnnotation, "on-completion"), labelled(protectedLabel, ""))
	w.run(5 * time.Hour)
	assert.Contains(t, w.marks("a-0"), removalTaint)
	assert.Len(t, w.decisions, 1)
	w.end("web")
	w.run(2 * time.Second)
	assert.Equal(t, "a=0", w.sizes())
}

func TestGraceIsCapped(t *testing.T) {
	w := lightlyUsed(t, "", "1", func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	w.run(10 * time.Minute)
	evictions := Make(w.options, w.state(), w.now.Add(taintDelay)).Groups[0].Evictions
	require.Len(t, evictions, 1)
	assert.EqualValues(t, 600, evictions[0].GraceSeconds)
}

func TestRefusedResizeTakesTheMarkOff(t *testing.T) {
	w := lightlyUsed(t, "", "1")
	w.pools[0].refuses = true
	w.run(removal)
	assert.Equal(t, "ScaleDownFailed: The host refused to resize the target from 1 to 0: forbidden. No group shrinks for 3m0s", w.decisions[len(w.decisions)-1])
	w.requireClean()
}

func TestMarkOutlastsALossOfData(t *testing.T) {
	w := newWorld(t)
	a := w.filled(w.pool("a", "4 16Gi"), 2)
	w.add(1, "job", "4", on("a-0"))
	a.isStuck = true
	w.run(removal)
	a.Status = v1alpha1.NodeGroupStatus{}
	w.run(time.Hour)
	a.isStuck = false
	w.run(time.Hour)
	assert.Equal(t, []int32{1}, a.resizes)
	assert.Contains(t, w.nodes, "a-0")
}

// Each run dies at another write, and never gets to the rest of that plan.
func TestCrashAtEveryWrite(t *testing.T) {
	for crashAt, writes := 0, 1; crashAt < writes; crashAt++ {
		w, asked := newWorld(t), 0
		w.mayWrite = func() bool { asked++; return asked-1 != crashAt }
		a := w.pool("a", "4 16Gi")
		w.add(4, "big", "3")
		w.add(2, "small", "1")
		w.ask(1, "job", "4")
		w.run(5 * time.Minute)
		require.Equal(t, []int32{5}, a.resizes, "crash at %d", crashAt)
		w.end("big")
		w.run(2 * time.Hour)
		require.Equal(t, "a=1", w.sizes(), "crash at %d", crashAt)
		require.IsDecreasing(t, a.resizes)
		w.requireClean()
		writes = w.writes
	}
}
