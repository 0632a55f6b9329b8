package plan

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
)

func TestGroupGrowsOnceAndReturnsToZero(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	w.add(6, "web", "1 2Gi")
	w.run(bootTime / 2)
	assert.Equal(t, "Waiting for 3 nodes", a.Status.Message)
	assert.Equal(t, []string{"TriggeredScaleUp: Waiting for a node of group a"}, w.notices())
	assert.Len(t, w.last.Notices, 6)
	w.run(time.Hour)
	assert.Empty(t, w.podsOn(""))
	w.end("web")
	w.run(removal)
	assert.Equal(t, []int32{3, 0}, a.resizes)
	assert.Equal(t, []string{"ScaledUp: Grew from 0 to 3 nodes, for 6 pending Pods", "NodesReady: 3 nodes came in 1m0s"}, w.decisions[:2])
	assert.Contains(t, w.decisions, "ScaledDown: Shrank from 3 to 0 nodes, without a-0, a-1, a-2")
	w.requireClean()
	assert.Zero(t, w.last.Next)
}

func (w *world) disks(count int) podEdit {
	w.Storage = append(w.Storage, parse[storagev1.StorageClass](w, "{metadata: {name: ebs}, provisioner: ebs.csi.aws.com}"))
	var volumes []string
	for i := range count {
		volumes = append(volumes, fmt.Sprintf("{name: d%d, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: ebs}}}}", i))
	}
	return w.with("volumes: [" + strings.Join(volumes, ", ") + "]")
}

const alone = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}"

func TestWhatSizesAStep(t *testing.T) {
	daemon := func(w *world, spec string) {
		w.DaemonSets = append(w.DaemonSets, NewDaemonSet(parse[appsv1.DaemonSet](w, "{metadata: {uid: d}, spec: {template: {spec: {containers: [{resources: {limits: {cpu: 2}}}], "+spec+"}}}}")))
	}
	for name, c := range map[string]struct {
		nodes int32
		setUp func(*world, *pool) []podEdit
	}{
		"CPUs":                  {2, func(*world, *pool) []podEdit { return nil }},
		"a DaemonSet":           {3, func(w *world, _ *pool) []podEdit { daemon(w, ""); return nil }},
		"a DaemonSet elsewhere": {2, func(w *world, _ *pool) []podEdit { daemon(w, "nodeSelector: {pool: b}"); return nil }},
		"volume limits": {3, func(w *world, a *pool) []podEdit {
			a.real.VolumeLimits = map[string]int32{ebsDriver: 7}
			return []podEdit{w.disks(3)}
		}},
		"an instance type's volumes": {3, func(w *world, a *pool) []podEdit {
			a.real.InstanceType = "m5.xlarge"
			return []podEdit{w.disks(10)}
		}},
		"a missing driver": {0, func(w *world, _ *pool) []podEdit { return []podEdit{w.disks(1)} }},
		"a host port": {6, func(*world, *pool) []podEdit {
			return []podEdit{func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }}
		}},
		"anti-affinity": {6, func(w *world, _ *pool) []podEdit { return []podEdit{w.with(alone), labelled("app", "db")} }},
		"a taint": {0, func(_ *world, a *pool) []podEdit {
			a.real.Taints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
			return nil
		}},
		"room that there is": {1, func(w *world, _ *pool) []podEdit { w.fixed("spare", "2 4Gi"); return nil }},
	} {
		for _, isRequest := range []bool{true, false} {
			w := newWorld(t)
			a := w.pool("a", "4 16Gi")
			if edits := c.setUp(w, a); isRequest {
				w.ask(6, "job", "1", edits...)
			} else {
				w.add(6, "web", "1", edits...)
			}
			w.run(bootTime / 2)
			assert.Equal(t, c.nodes, a.Replicas, "%s, request: %t", name, isRequest)
			assert.LessOrEqual(t, len(a.resizes), 1, name)
		}
	}
}

func TestRequestsCostWhatTheHostAdds(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "4 16Gi")
	w.LimitRanges = append(w.LimitRanges, parse[corev1.LimitRange](t, "{metadata: {namespace: team}, spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}}"))
	w.ask(6, "job", "")
	w.soon()
	assert.Equal(t, "a=3", w.sizes())
}

func TestPodsThatAskForNoNode(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "4 16Gi")
	w.fixed("busy", "4 16Gi")
	w.add(1, "victim", "4", on("busy"))
	w.add(1, "preemptor", "4", func(pod *corev1.Pod) { pod.Status.NominatedNodeName = "busy" })
	w.add(1, "consumer", "4", annotated(provisioning.ConsumeAnnotation, "job"))
	w.add(1, "daemon", "4", ownedBy("DaemonSet", ""))
	w.add(1, "huge", "5")
	w.soon()
	assert.Equal(t, "a=0", w.sizes())
	assert.Equal(t, []string{"NotTriggerScaleUp: No node group can grow for it: a new node of group a would not take the pod: Insufficient cpu"}, w.notices())
}

func TestBuiltInInstanceTypes(t *testing.T) {
	for name, want := range map[string]string{
		"t3.medium": "2 4096Mi", "m4.large": "2 8192Mi", "m5.large": "2 8192Mi", "m5.xlarge": "4 16384Mi", "c5.2xlarge": "8 16384Mi", "g5.xlarge": "4 16384Mi 1",
	} {
		declared, err := (&planner{state: new(State)}).declaredTemplate(&group{Group: Group{NodeGroup: parse[v1alpha1.NodeGroup](t, "spec: {template: {instanceType: "+name+"}}")}})
		require.NoError(t, err)
		assert.Equal(t, sizeOf(resources(want)), sizeOf(declared.object.Status.Allocatable), name)
		assert.EqualValues(t, 110, declared.object.Status.Allocatable.Pods().Value())
	}
}

func TestTemplateFromClusterAPIAnnotations(t *testing.T) {
	outcome := func(annotations map[string]string) string {
		w := newWorld(t)
		a := w.pool("a", "")
		a.Spec.Template, a.Annotations = nil, map[string]string{}
		for key, value := range annotations {
			a.Annotations[capacityPrefix+key] = value
		}
		w.ask(6, "job", "1 1Gi 1", w.disks(10), w.with("{nodeSelector: {disk: ssd}, tolerations: [{key: gpu, value: big}]}"))
		w.soon()
		return a.Status.Message
	}
	annotations := map[string]string{
		"cpu": "16", "memory": "64Gi", "ephemeral-disk": "100Gi", "maxPods": "50", "gpu-type": "nvidia.com/gpu", "gpu-count": "8",
		"labels": "disk=ssd,zone=a", "taints": "gpu=big:NoSchedule", "csi-driver": "ebs.csi.aws.com=25",
	}
	assert.Equal(t, "Waiting for 3 nodes", outcome(annotations))
	annotations["maxPods"] = "1"
	assert.Equal(t, "Waiting for 6 nodes", outcome(annotations))
	annotations["taints"] = "gpu=small:NoSchedule"
	assert.Empty(t, outcome(annotations))
	for key, value := range map[string]string{"cpu": "many", "memory": "1e999999999", "taints": "gpu", "csi-driver": "ebs.csi.aws.com"} {
		assert.Contains(t, outcome(map[string]string{key: value}), "Cannot grow: the target's annotation "+capacityPrefix+key+": ")
	}
	assert.Equal(t, "Cannot grow: it has had no ready node, and has no spec.template with an instanceType or allocatable", outcome(nil))
}

func TestNodeCorrectsItsTemplate(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	a.Spec.Template = &v1alpha1.NodeTemplate{Allocatable: resources("4 4Gi")}
	w.add(1, "web", "3")
	w.run(24 * time.Hour)
	assert.Equal(t, []int32{1, 0}, a.resizes, "more of the same would not help")

	a.real.Allocatable, a.Generation = resources("4 4Gi"), a.Generation+1
	w.run(time.Hour)
	assert.Empty(t, w.podsOn(""), "an edit of the spec is a reason to try again")
}

func TestWhatIsPeculiarToANodeMisleadsAtMostOnce(t *testing.T) {
	w := newWorld(t)
	a := w.filled(w.pool("a", "2 4Gi"), 1)
	w.nodes["a-0"].Labels["db"] = "here"
	w.add(2, "db", "2", w.with("nodeSelector: {db: here}"))
	w.run(24 * time.Hour)
	assert.Equal(t, []int32{2, 1}, a.resizes, "a label")

	w = newWorld(t)
	a = w.filled(w.pool("a", "2 4Gi"), 1)
	w.add(1, "old", "2")
	w.soon()
	w.nodes["a-0"].Spec.Taints = []corev1.Taint{{Key: "maintenance", Effect: corev1.TaintEffectNoSchedule}}
	w.add(1, "new", "2")
	w.run(time.Hour)
	assert.Equal(t, []int32{2}, a.resizes, "a taint")

	w = newWorld(t)
	a = w.filled(w.pool("a", "2 4Gi"), 2)
	w.csi["a-1"].Spec.Drivers = []storagev1.CSINodeDriver{{Name: ebsDriver}}
	w.add(3, "web", "2")
	w.run(time.Hour)
	assert.Nil(t, a.Status.Backoff, "a driver")
}

func TestTimeoutNamesWhatANodeLacks(t *testing.T) {
	w := newWorld(t)
	gpu := w.pool("gpu", "4 16Gi")
	gpu.Spec.Template = &v1alpha1.NodeTemplate{Allocatable: resources("4 16Gi 1")}
	w.add(1, "web", "1 1Gi 1")
	w.run(16 * time.Minute)
	assert.Equal(t, "1 node did not come within 15m0s (the node gpu-0 has joined, and lacks the resource nvidia.com/gpu)", gpu.Status.Backoff.Message)
	assert.Equal(t, []int32{1, 0}, gpu.resizes)
}

func TestMachinesOfAnotherClusterAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	a := w.filled(w.pool("a", "2 4Gi"), 1)
	a.Machines[0].Node = "a-0"
	clear(w.nodes)
	w.run(time.Hour)
	assert.Empty(t, a.resizes)
	assert.Contains(t, a.Status.Backoff.Message, "the Machine a-0 has the node a-0, which is not in this cluster")
}

func TestPodsOfAnEarlierAdmissionConsumeNoBooking(t *testing.T) {
	w := newWorld(t)
	w.fixed("only", "4 4Gi")
	w.add(1, "old", "1", on("only"), annotated(provisioning.ConsumeAnnotation, "job"), func(pod *corev1.Pod) { pod.DeletionTimestamp = new(pod.CreationTimestamp) })
	r := w.ask(1, "job", "1")
	w.soon()
	assert.True(t, r.Is(provisioning.Provisioned))
	assert.False(t, r.Is(provisioning.BookingExpired))
}

func TestNodeIsComingUntilItHasItsDevicesAndDrivers(t *testing.T) {
	w := newWorld(t)
	gpu := w.pool("gpu", "4 16Gi")
	gpu.Spec.Template = &v1alpha1.NodeTemplate{Allocatable: resources("4 16Gi 1"), VolumeLimits: map[string]int32{ebsDriver: 25}}
	gpu.real.Taints = []corev1.Taint{{Key: "node.cluster.x-k8s.io/uninitialized", Effect: corev1.TaintEffectNoSchedule}}
	r := w.ask(1, "job", "1 1Gi 1", w.disks(1))
	for _, step := range []func(){
		func() { w.nodes["gpu-0"].Spec.Taints = nil },
		func() { w.nodes["gpu-0"].Status.Allocatable[nvidiaGPU] = resources("0 0 1")[nvidiaGPU] },
		func() { w.csi["gpu-0"].Spec.Drivers = []storagev1.CSINodeDriver{{Name: ebsDriver}} },
	} {
		w.run(2 * bootTime)
		require.Equal(t, "False WaitingForNodes: Waiting for 1 node of group gpu", provisioned(r))
		step()
	}
	w.soon()
	assert.Equal(t, "True CapacityIsProvisioned: All of its pods fit on nodes that are ready", provisioned(r))
	assert.Equal(t, []int32{1}, gpu.resizes)
}

func TestAtomicRequestGetsAllOrNothing(t *testing.T) {
	w := newWorld(t)
	w.pool("cpu", "4 16Gi")
	gpu := w.pool("gpu", "1 16Gi 1")
	*gpu.Spec.MaxSize = 2
	r := w.ask(1, "job", "4")
	w.askToo(r, 3, "1 1Gi 1")
	w.soon()
	assert.Equal(t, "cpu=0 gpu=0", w.sizes())
	assert.Equal(t, "False CapacityIsNotFound: No node group can grow for all of its pods: group gpu would exceed its maximum of 2 nodes", provisioned(r))
	assert.Equal(t, "Waiting pods need more than its maximum of 2 nodes", gpu.Status.Message)
	assert.True(t, r.Is(provisioning.Accepted))

	*gpu.Spec.MaxSize = 3
	w.soon()
	assert.Equal(t, "False WaitingForNodes: Waiting for 1 node of group cpu and 3 nodes of group gpu", provisioned(r))
	w.run(bootTime)
	assert.True(t, r.Is(provisioning.Provisioned))
	assert.Equal(t, "cpu=1 gpu=3", w.sizes())
}

func TestAtomicRequestPrefersOneGroup(t *testing.T) {
	w := newWorld(t, "expander: least-waste")
	*w.pool("s", "2 4Gi").Spec.MaxSize = 2
	w.pool("l", "8 32Gi")
	w.ask(6, "job", "1 2Gi")
	w.soon()
	assert.Equal(t, "s=0 l=1", w.sizes())
}

func TestRequestsShareNoRoom(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "4 16Gi")
	first, second := w.ask(3, "first", "1"), w.ask(1, "second", "1")
	w.soon()
	third := w.ask(1, "third", "1")
	w.run(2 * bootTime)
	assert.Equal(t, []int32{1, 2}, a.resizes)
	assert.True(t, first.Is(provisioning.Provisioned) && second.Is(provisioning.Provisioned) && third.Is(provisioning.Provisioned))
}

func TestRequestWhoseRoomIsTakenGetsMore(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "4 16Gi")
	r := w.ask(2, "job", "4")
	w.run(2 * bootTime)
	w.add(1, "intruder", "1")
	w.add(2, "job", "4", annotated(provisioning.ConsumeAnnotation, "job"))
	w.run(2 * bootTime)
	assert.Equal(t, []int32{2, 3}, a.resizes)
	assert.Contains(t, conditionText(r.Status.Conditions, provisioning.BookingExpired), "True CapacityBookingConsumed")
}

func TestCheckCapacity(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "4 16Gi")
	w.fixed("only", "4 16Gi")
	fits, waits, fails, foreign := w.ask(3, "a", "1"), w.ask(2, "b", "1"), w.ask(2, "c", "1"), w.ask(1, "d", "1")
	for _, r := range w.Requests {
		r.Spec.ClassName = provisioning.CheckCapacityClass
	}
	fails.Spec.Parameters, foreign.Spec.ClassName = map[string]string{"noRetry": "true"}, "queued-provisioning.gke.io"
	w.run(bookingTime - time.Second)
	assert.Contains(t, provisioned(fits), "True CapacityIsFound")
	assert.Contains(t, provisioned(waits), "False CapacityIsNotFound")
	assert.False(t, waits.Is(provisioning.Failed))
	assert.True(t, fails.Is(provisioning.Failed))
	assert.Empty(t, foreign.Status.Conditions)

	w.run(time.Second)
	assert.Contains(t, conditionText(fits.Status.Conditions, provisioning.BookingExpired), "True CapacityReservationTimeExpired")
	assert.Contains(t, provisioned(waits), "True CapacityIsFound")
	w.add(2, "job", "1", annotated(provisioning.ConsumeAnnotation, "b"))
	w.soon()
	assert.Contains(t, conditionText(waits.Status.Conditions, provisioning.BookingExpired), "True CapacityBookingConsumed")
	assert.Equal(t, "a=0", w.sizes())
}

func TestUnmetRequestExpires(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "4 16Gi")
	huge, orphan := w.ask(math.MaxInt32, "huge", "1"), w.ask(1, "orphan", "1")
	w.askToo(huge, math.MaxInt32, "1")
	orphan.Spec.PodSets[0].Template.Name = "nonesuch"
	w.run(7*24*time.Hour - time.Second)
	assert.Equal(t, "False CapacityIsNotFound: The PodTemplate nonesuch does not exist", provisioned(orphan))
	assert.False(t, huge.Is(provisioning.Failed))
	w.run(time.Second)
	assert.Contains(t, conditionText(huge.Status.Conditions, provisioning.Failed), "True Expired")
	assert.Equal(t, "a=0", w.sizes())
}

func TestPodsGetWhatTheMaximumAllows(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	*a.Spec.MaxSize = 2
	w.add(6, "web", "1")
	w.run(time.Hour)
	assert.Equal(t, []int32{2}, a.resizes)
	assert.Equal(t, "Cannot grow: it is at its maximum of 2 nodes", a.Status.Message)
	assert.Equal(t, []string{"NotTriggerScaleUp: No node group can grow for it: group a would exceed its maximum of 2 nodes"}, w.notices())
}

func TestGroupKeepsItsMinimum(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	a.Spec.MinSize, a.Spec.Template = 3, nil
	w.run(time.Hour)
	a.Spec.MinSize = 1
	w.run(time.Hour)
	assert.Equal(t, []int32{3, 1}, a.resizes)
	assert.Empty(t, w.marks("a-2"))
}

func TestAnotherGroupIsTried(t *testing.T) {
	for _, fault := range []func(*pool){func(p *pool) { p.neverJoins = true }, func(p *pool) { p.isStuck = true }, func(p *pool) { p.refuses = true }} {
		w := newWorld(t, "expander: priority")
		spot := w.pool("spot", "2 4Gi")
		spot.Spec.Priority = 1
		fault(spot)
		w.pool("sure", "2 4Gi")
		r := w.ask(2, "job", "2")
		w.add(1, "web", "2")
		w.run(15*time.Minute + bootTime + time.Second - map[bool]time.Duration{true: 10 * time.Minute}[spot.refuses])
		assert.Equal(t, "spot=0 sure=3", w.sizes())
		assert.True(t, r.Is(provisioning.Provisioned))
		assert.False(t, r.Is(provisioning.Failed))
		w.requireClean()
	}
}

func TestBackoffDoublesAndIsForgotten(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	a.neverJoins = true
	w.add(1, "web", "1")
	w.soon()
	for _, minutes := range []time.Duration{5, 10, 20, 30, 30} {
		w.run(15*time.Minute + minutes*time.Minute - time.Second)
		require.Equal(t, "a=0", w.sizes())
		w.run(time.Second)
		require.Equal(t, "a=1", w.sizes(), "after %d minutes", minutes)
	}
	w.end("web")
	w.run(15*time.Minute + 3*time.Hour - time.Second)
	assert.EqualValues(t, 6, a.Status.Backoff.Failures)
	w.run(time.Second)
	assert.Nil(t, a.Status.Backoff)
}

func TestRevertKeepsTheNodesThatCame(t *testing.T) {
	w := newWorld(t)
	a := w.pool("a", "2 4Gi")
	w.add(3, "web", "2")
	w.soon()
	a.due["a-0"] = w.now.Add(time.Hour)
	w.run(16 * time.Minute)
	assert.Equal(t, []int32{3, 2}, a.resizes)
	assert.Len(t, w.nodes, 2)
	w.requireClean()
}

func TestWrongSelectorCostsNoNode(t *testing.T) {
	for _, growOnly := range []string{"", "it has no Machines"} {
		w := newWorld(t)
		a := w.pool("a", "2 4Gi")
		a.GrowOnly = growOnly
		w.add(1, "web", "2")
		w.run(2 * bootTime)
		w.add(1, "more", "2")
		w.soon()
		a.Spec.NodeSelector = map[string]string{"pool": "typo"}
		w.soon()
		a.Spec.NodeSelector = map[string]string{"pool": "other"}
		w.run(bootTime)
		a.Spec.NodeSelector = map[string]string{"pool": "typo"}
		w.run(time.Hour)
		assert.Equal(t, []int32{1, 2}, a.resizes)
		if growOnly == "" {
			assert.Contains(t, a.Status.Backoff.Message, "the node a-0 has joined, and does not match spec.nodeSelector")
		}
	}
}

func TestGrowOnlyGroupRevertsOnlyWhatCostsNoNode(t *testing.T) {
	for name, c := range map[string]struct {
		before  int32
		isStuck bool
		want    []int32
	}{
		"from zero":           {0, false, []int32{2, 0}},
		"machines not made":   {1, true, []int32{3, 1}},
		"machines are hidden": {1, false, []int32{3}},
	} {
		w := newWorld(t)
		a := w.filled(w.pool("a", "2 4Gi"), c.before)
		a.GrowOnly, a.neverJoins, a.isStuck = "it has no Machines", true, c.isStuck
		w.add(int(c.before)+2, "web", "2")
		w.run(16 * time.Minute)
		w.end("web")
		w.run(time.Hour)
		assert.Equal(t, c.want, a.resizes, name)
		assert.Zero(t, a.Status.ComingNodes)
		assert.Equal(t, "False GrowOnly: It has no Machines", conditionText(a.Status.Conditions, v1alpha1.NodeGroupCanShrink))
	}
}

func TestUnreadableAndSharedTargets(t *testing.T) {
	w := newWorld(t, "expander: priority")
	a, twin, other := w.pool("a", "2 4Gi"), w.pool("twin", "2 4Gi"), w.pool("other", "2 4Gi")
	a.Spec.Priority, twin.Spec.Priority, twin.Spec.ScaleTargetRef = 1, 2, a.Spec.ScaleTargetRef
	w.add(1, "web", "2")
	w.soon()
	assert.Equal(t, "Cannot grow: the group a has the same target", twin.Status.Message)
	a.Fault = "the host is away"
	w.run(2 * bootTime)
	assert.Equal(t, "Cannot grow: the host is away", a.Status.Message)
	assert.Empty(t, other.resizes, "the node that was asked for still counts")
}
