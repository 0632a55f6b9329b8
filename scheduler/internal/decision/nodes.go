package decision

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/plugin"
)

// nodeJudge is node fit: all the plugins for nodes, as one judge. The methods that State calls unasked do nothing on nil.
type nodeJudge struct {
	state   *State
	plugins []nodefit.Plugin
	// seesMetadata says that a plugin may tell pods apart by more than their shape.
	seesMetadata bool
	cluster      *nodefit.Cluster

	// flavors counts those that use node fit. isAwaited says that the cluster is not complete yet.
	flavors   int
	isAwaited bool
	// lodgers has the reservations in the cluster by their keys. It is nil while nothing is judged.
	lodgers map[types.NamespacedName]*entry
	// nominations is the room that preemptors count on.
	nominations map[*entry]nomination

	// These are its news.
	changes                          nodefit.Changes
	anythingChanged, nominationEnded bool
}

func (s *State) addNodePlugin(p nodefit.Plugin) {
	if s.nodes == nil {
		s.nodes = &nodeJudge{state: s, nominations: map[*entry]nomination{}}
		s.judges = append(s.judges, s.nodes)
	}
	s.nodes.plugins = append(s.nodes.plugins, p)
	s.nodes.cluster = nodefit.New(s.nodes.plugins)
}

// NeedsNodes reports whether some flavor uses node fit. Only then do Nodes, Pods and storage objects matter.
func (s *State) NeedsNodes() bool { return s.nodes != nil && s.nodes.flavors > 0 }

// AwaitNodes says whether some of those have yet to be Put. Nothing is admitted on such a flavor until then.
func (s *State) AwaitNodes(awaited bool) {
	if s.nodes != nil {
		s.nodes.isAwaited = awaited
	}
}

func (s *State) usesNodeFit(flavor *kueue.ResourceFlavor) bool {
	if s.nodes == nil || flavor == nil {
		return false
	}
	value := flavor.Annotations[v1alpha1.NodeFitAnnotation]
	hasTopology := flavor.Spec.TopologyName != nil && !s.settings.Gates.IgnoreTopology
	return value == "true" || value != "false" && (s.settings.NodeFit.ByDefault || hasTopology)
}

func (s *State) isNodeFitFlavor(name kueue.ResourceFlavorReference) bool {
	return s.usesNodeFit(s.flavors[name])
}

func (n *nodeJudge) countFlavor(uses bool) {
	if uses {
		n.flavors++
	} else {
		n.flavors--
	}
}

func (n *nodeJudge) set(object metav1.Object, exists bool) {
	switch {
	case n == nil:
		return
	case exists:
		n.cluster.Set(object)
	default:
		n.cluster.Delete(object)
	}
	n.state.hasNews = true
}

// SlimPod is what PutPod needs of a Pod, or nil if that takes no room. Any goroutine may call it.
func SlimPod(pod *corev1.Pod) *nodefit.Pod {
	slim := nodefit.NewPod(pod)
	if slim != nil {
		slim.Workload, slim.PodSet = string(workload.GangOf(pod)), pod.Labels[workload.PodSetLabel]
	}
	return slim
}

// PutPod records a Pod that takes room on a node, and keeps it. There must be a plugin for nodes.
func (s *State) PutPod(pod *nodefit.Pod) {
	s.nodes.cluster.SetPod(pod)
	s.hasNews = true
}

// DeletePod undoes PutPod.
func (s *State) DeletePod(name types.NamespacedName) {
	s.nodes.cluster.DeletePod(name)
	s.hasNews = true
}

// nodeChoice is the pod sets of an assignment that must fit, and where they do.
type nodeChoice struct {
	sets      []nodefit.PodSet
	placement nodefit.Placement
}

func (n *nodeJudge) name() string         { return "node fit" }
func (n *nodeJudge) judges(e *entry) bool { return e.queue.fitsNodes }

func (n *nodeJudge) filter(t trial) *veto {
	sets := n.setsToFit(t)
	if sets == nil {
		return nil
	}
	if n.lodgers == nil {
		// It names no set, so that a restart sends nobody to a worse flavor.
		return &veto{by: n, Verdict: plugin.Verdict{Code: plugin.Unresolvable, Reason: "Waiting for the cluster's nodes, pods and volumes to be read", Shared: true}}
	}
	placement, refusal := n.fit(sets, t.preempts, t.gone())
	if refusal == nil {
		t.assignment.onNodes = &nodeChoice{sets: sets, placement: placement}
		return n.vetoBeside(t, t.assignment.onNodes, n.nominatedOutside(t.entry.queue.tree))
	}
	set := &sets[refusal.PodSet]
	verdict := plugin.Verdict{Code: plugin.DoesNotFit, Reason: refusal.String(), PodSet: kueue.PodSetReference(set.Name), Shared: !n.seesMetadata}
	if refusal.Placed > 0 {
		verdict.Reason += fmt.Sprintf(" (pods placed: %d of %d)", refusal.Placed, set.Count)
	}
	if refusal.Err != nil {
		verdict.Code = plugin.Error
	} else if refusal.Unresolvable {
		verdict.Code = plugin.Unresolvable
	}
	v := &veto{Verdict: verdict, by: n, onNodes: refusal, mayPreempt: t.entry.queue.policy.preempts()}
	if v.mayPreempt && refusal.Unresolvable {
		v.standsDespite(t, v)
	}
	return v
}

// standsDespite notes that no eviction would lift a veto: last is what remains of it with all candidates gone.
func (v *veto) standsDespite(t trial, last *veto) {
	if last.isHeld {
		v.isHeld = true
		return
	}
	// The veto outlasts this Workload if others share it.
	preemptor := &entry{queue: t.entry.queue, priority: t.entry.priority, queuedAt: t.entry.queuedAt}
	v.despiteAll, v.hunt = last.onNodes, &hunt{preemptor: preemptor, short: slices.Collect(maps.Keys(t.assignment.usage))}
}

func (n *nodeJudge) fit(sets []nodefit.PodSet, preempts bool, gone []*entry) (nodefit.Placement, *nodefit.Refusal) {
	if !preempts {
		return n.cluster.Fit(sets)
	}
	return n.cluster.FitWithout(sets, gangsOf(gone...))
}

// setsToFit returns those with a flavor that uses node fit, unless a check answers for the Workload's capacity.
func (n *nodeJudge) setsToFit(t trial) (sets []nodefit.PodSet) {
	for _, name := range workload.RequiredChecks(&kueue.Admission{PodSetAssignments: t.assignment.sets}, t.entry.queue.object) {
		if controller := n.state.checks[name].controller; controller == kueue.ProvisioningRequestControllerName || controller == kueue.MultiKueueControllerName {
			return nil
		}
	}
	for _, assigned := range t.assignment.sets {
		if *assigned.Count > 0 && slices.ContainsFunc(flavorsIn(assigned), n.state.isNodeFitFlavor) {
			sets = append(sets, n.podSet(t.entry.object, assigned, *assigned.Count))
		}
	}
	return sets
}

// podSet is a set's pods as their owner would start them.
func (n *nodeJudge) podSet(w *kueue.Workload, assigned kueue.PodSetAssignment, count int32) nodefit.PodSet {
	s, template := n.state, &workload.PodSet(w, assigned.Name).Template
	set := nodefit.PodSet{Name: string(assigned.Name), Count: count, NodeLabels: map[string]string{}, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       *s.completePod(w.Namespace, &template.Spec),
	}}
	set.Requests, _ = workload.PodCost(&template.Spec, s.runtimeClassOf(&template.Spec), s.limitsIn(w.Namespace))
	add := func(labels map[string]string, tolerations []corev1.Toleration) {
		maps.Copy(set.NodeLabels, labels)
		set.Pod.Spec.Tolerations = slices.Concat(set.Pod.Spec.Tolerations, tolerations)
	}
	for _, name := range flavorsIn(assigned) {
		if flavor := s.flavors[name]; flavor != nil {
			add(flavor.Spec.NodeLabels, flavor.Spec.Tolerations)
		}
	}
	for _, update := range workload.UpdatesFor(w, assigned.Name) {
		add(update.NodeSelector, update.Tolerations)
	}
	return set
}

// reserve leaves a note for follow, which takes the room for every admission, judged or not.
func (n *nodeJudge) reserve(t trial) *veto {
	if t.assignment.onNodes != nil {
		t.entry.lodging = &lodging{planned: t.assignment.onNodes}
	}
	return nil
}

func (n *nodeJudge) unreserve(*kueue.Workload) {}

func (n *nodeJudge) takeNews() {
	if n == nil {
		return
	}
	if n.anythingChanged {
		n.cluster.Reconsider()
	}
	n.changes = n.cluster.TakeChanges()
}

func (n *nodeJudge) mayLift(v *veto) bool {
	switch {
	case n.anythingChanged, v.isHeld && n.nominationEnded:
		return true
	case v.onNodes == nil:
		return false
	case v.despiteAll == nil:
		return n.changes.CouldHelp(v.onNodes, v.mayPreempt)
	}
	mayGo := func(key types.NamespacedName) bool { return n.lodgers[key] != nil && v.hunt.mayTake(n.lodgers[key]) }
	return n.changes.CouldHelpWithout(v.despiteAll, mayGo) || n.changes.CouldHelp(v.onNodes, false)
}

func (n *nodeJudge) forgetNews() {
	n.changes, n.anythingChanged, n.nominationEnded = nodefit.Changes{}, false, false
}
