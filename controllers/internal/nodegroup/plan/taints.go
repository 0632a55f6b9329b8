package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The keys are the upstream autoscaler's, which load balancers and other controllers know. The values tell Sluice's
// taints from any other's, and say whether the cordon is Sluice's too. So a node can be restored with no other record.
const (
	candidateTaint, removalTaint = "DeletionCandidateOfClusterAutoscaler", "ToBeDeletedByClusterAutoscaler"
	ownValue, cordonedValue      = "sluice", "sluice-cordoned"
)

func isRemovalTaint(t corev1.Taint) bool {
	return t.Key == removalTaint && (t.Value == ownValue || t.Value == cordonedValue)
}

func isCandidateTaint(t corev1.Taint) bool { return t.Key == candidateTaint && t.Value == ownValue }

// marked returns the node with the taints that it should have. That is its own object if it has them.
func (p *planner) marked(n *node) *corev1.Node {
	spec := &n.object.Spec
	isTainted, isCandidate := slices.ContainsFunc(spec.Taints, isRemovalTaint), slices.ContainsFunc(spec.Taints, isCandidateTaint)
	// While its Machine is marked, it could go at any moment.
	goes := n.removal() != nil || isTainted && n.machine != nil && (n.machine.IsMarked || n.machine.IsDeleting)
	mayGo := n.isUnneeded && !goes
	if isTainted == goes && isCandidate == mayGo {
		return n.object
	}
	edited := *n.object
	edited.Spec.Taints = slices.DeleteFunc(slices.Clone(spec.Taints), func(t corev1.Taint) bool {
		// A node has each key once, so one that another autoscaler has left behind is replaced.
		return isCandidateTaint(t) || mayGo && t.Key == candidateTaint || isRemovalTaint(t) && !goes || goes && !isTainted && t.Key == removalTaint
	})
	switch {
	case goes && !isTainted:
		taint := corev1.Taint{Key: removalTaint, Value: ownValue, Effect: corev1.TaintEffectNoSchedule}
		if p.CordonNodeBeforeTerminating && !spec.Unschedulable {
			taint.Value, edited.Spec.Unschedulable = cordonedValue, true
		}
		edited.Spec.Taints = append(edited.Spec.Taints, taint)
	case !goes && slices.ContainsFunc(spec.Taints, func(t corev1.Taint) bool { return t.Key == removalTaint && t.Value == cordonedValue }):
		edited.Spec.Unschedulable = false
	}
	if mayGo {
		edited.Spec.Taints = append(edited.Spec.Taints, corev1.Taint{Key: candidateTaint, Value: ownValue, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	return &edited
}

// mostHints is how many nodes gain or lose the taint of a candidate in one plan, since the next waits for the writes.
const mostHints = 10

func (p *planner) markNodes() {
	hints := 0
	for _, n := range p.nodes {
		edited := p.marked(n)
		if edited != n.object && slices.ContainsFunc(edited.Spec.Taints, isRemovalTaint) == slices.ContainsFunc(n.object.Spec.Taints, isRemovalTaint) {
			if hints++; hints > mostHints {
				continue
			}
		}
		switch {
		case edited == n.object:
		case n.group == nil:
			p.plan.Nodes = append(p.plan.Nodes, edited)
		default:
			n.group.plan.Nodes = append(n.group.plan.Nodes, edited)
		}
	}
}
