package plan

import (
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// waitsForCompletion is for a Pod that is never evicted, and whose node goes once it has ended.
func (p *Pod) waitsForCompletion() bool { return p.safeToEvict == "on-completion" }

// mustMove is for an occupant that a drain evicts.
func (p *Pod) mustMove() bool { return !p.isTerminating() && !p.waitsForCompletion() }

// blocker says why a node may not be drained, or is empty. A drain that has begun waits for an exhausted budget.
func (p *planner) blocker(n *node, hasBegun bool) string {
	if n.object.Annotations[scaleDownDisabledAnnotation] == "true" {
		return "it is annotated " + scaleDownDisabledAnnotation
	}
	for _, pod := range p.occupants(n) {
		if reason := p.protection(pod, hasBegun); reason != "" {
			return fmt.Sprintf("the Pod %s %s", pod.NamespacedName, reason)
		}
	}
	return ""
}

// protection says why an occupant must stay, or is empty. The order of the rules matters.
func (p *planner) protection(pod *Pod, hasBegun bool) string {
	if w := p.workloadOf(pod); w != nil {
		return "runs for the Workload " + w.Name
	}
	switch {
	case pod.isQueued:
		// The absence of its Workload proves nothing: Sluice may have lost its data.
		return "runs for a Workload"
	case pod.safeToEvict == "true", !pod.mustMove():
		return ""
	case pod.ownerKind == "":
		return "has no controller"
	case p.SkipNodesWithCustomControllerPods && !slices.Contains([]string{"ReplicaSet", "ReplicationController", "StatefulSet", "Job"}, pod.ownerKind):
		return "is controlled by a " + pod.ownerKind
	}
	budgets := p.budgetsOf(pod)
	switch {
	case p.SkipNodesWithSystemPods && pod.Namespace == metav1.NamespaceSystem && len(budgets) == 0 && !p.hasReached(pod.created.Add(systemPodPatience)):
		return "is a system pod without a PodDisruptionBudget, and under an hour old"
	case pod.safeToEvict == "false":
		return "is annotated as not safe to evict"
	case p.SkipNodesWithLocalStorage && pod.localVolume != "":
		return "has the local volume " + pod.localVolume
	case len(budgets) > 1:
		return "has several PodDisruptionBudgets, so the host would refuse to evict it"
	case len(budgets) == 1 && budgets[0].Status.DisruptionsAllowed < 1 && !hasBegun:
		return "has the PodDisruptionBudget " + budgets[0].Name + ", which allows no disruption"
	case pod.unjudgedRule != "":
		return "may not fit elsewhere, since Sluice cannot check its " + pod.unjudgedRule
	}
	return ""
}

func (p *planner) budgetsOf(pod *Pod) (budgets []*policyv1.PodDisruptionBudget) {
	for _, budget := range p.state.Budgets {
		if budget.Namespace != pod.Namespace {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(pod.labels) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}

// utilization is the part of a node's GPUs that is requested. Without any, it is that of its CPU or its memory,
// whichever is larger.
func (p *planner) utilization(n *node) float64 {
	room, used := sizeOf(n.object.Status.Allocatable), size{}
	for _, pod := range n.pods {
		if pod.isDaemon() && p.IgnoreDaemonSetsUtilization {
			room = room.plus(pod.size, -1)
		} else if !pod.isOverdue(p.clock) {
			used = used.plus(pod.size, 1)
		}
	}
	if room.gpus > 0 {
		return ratio(used.gpus, room.gpus)
	}
	return max(ratio(used.cpu, room.cpu), ratio(used.memory, room.memory))
}
