package nodefit

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"sluice.dev/sluice/internal/amount"
)

// This file has the plugins that need no storage objects. Their reasons are kube-scheduler's.

func nodeName(c *Candidate) Check {
	name := c.Pod.Spec.NodeName
	if name == "" {
		return nil
	}
	return only(func(n *Node) bool { return n.name == name }, "node(s) didn't match the requested node name")
}

// nodeReady does not wait for the taints that the node lifecycle controller makes of the Ready condition: that
// takes a moment in a cluster, and never happens without one.
func nodeReady(c *Candidate) Check {
	toleratesNotReady, toleratesUnreachable := toleratesKey(c.Pod, corev1.TaintNodeNotReady), toleratesKey(c.Pod, corev1.TaintNodeUnreachable)
	return only(func(n *Node) bool {
		switch n.ready {
		case corev1.ConditionFalse:
			return toleratesNotReady
		case corev1.ConditionUnknown:
			return toleratesUnreachable
		}
		return true
	}, "node(s) were not ready")
}

func nodeUnschedulable(c *Candidate) Check {
	if toleratesKey(c.Pod, corev1.TaintNodeUnschedulable) {
		return nil
	}
	return only(func(n *Node) bool { return !n.object.Spec.Unschedulable }, "node(s) were unschedulable")
}

func taintToleration(c *Candidate) Check {
	return only(func(n *Node) bool {
		for i := range n.object.Spec.Taints {
			if taint := &n.object.Spec.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(c.Pod, taint) {
				return false
			}
		}
		return true
	}, "node(s) had untolerated taint(s)")
}

func tolerates(pod *corev1.Pod, taint *corev1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, taint, true)
}

func toleratesKey(pod *corev1.Pod, key string) bool {
	return tolerates(pod, &corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
}

func nodeAffinity(c *Candidate) Check {
	var required *corev1.NodeSelector
	if affinity := c.Pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if required == nil && len(c.Pod.Spec.NodeSelector) == 0 {
		return nil
	}
	// Matching a name costs more than all the other plugins together.
	asksForName := required != nil && slices.ContainsFunc(required.NodeSelectorTerms, func(t corev1.NodeSelectorTerm) bool { return len(t.MatchFields) > 0 })
	selected, matches := labelsOf(c.Pod.Spec.NodeSelector), matcher(required, asksForName)
	return only(func(n *Node) bool { return n.hasLabels(selected) && matches(n) }, "node(s) didn't match Pod's node affinity/selector")
}

// matcher takes nil for any node. Unless it sees names, it passes over what a selector says about them.
func matcher(selector *corev1.NodeSelector, seesNames bool) func(*Node) bool {
	if selector == nil {
		return func(*Node) bool { return true }
	}
	parsed, shown := nodeaffinity.NewLazyErrorNodeSelector(selector), new(corev1.Node)
	return func(n *Node) bool {
		if shown.Labels = n.object.Labels; seesNames {
			shown.Name = n.name
		}
		// A malformed term matches no node.
		matches, _ := parsed.Match(shown)
		return matches
	}
}

func nodePorts(c *Candidate) Check {
	if len(c.needs.ports) == 0 {
		return nil
	}
	const reason = "node(s) didn't have free ports for the requested pod ports"
	byEachOther, byAnother := refuse(Unresolvable, reason), refuse(DoesNotFit, reason)
	return func(n *Node, count int32) Verdict {
		if count > 1 {
			return byEachOther
		}
		for taken := range n.ports {
			if slices.ContainsFunc(c.needs.ports, taken.clashesWith) {
				return byAnother
			}
		}
		return Verdict{}
	}
}

func nodeResourcesFit(c *Candidate) Check {
	reasons := make([]string, len(c.needs.requests))
	for i, request := range c.needs.requests {
		if reasons[i] = "Insufficient " + string(request.name.Value()); request.name.Value() == corev1.ResourcePods {
			reasons[i] = "Too many pods"
		}
	}
	return func(n *Node, count int32) (verdict Verdict) {
		for i, request := range c.needs.requests {
			wanted, r := amount.Product(request.units, count), n.resource(request.name)
			if !wanted.Plus(r.requested).Exceeds(r.allocatable) {
				continue
			}
			if verdict.Code == Fits {
				// One reason is the common case, and needs no allocation.
				verdict = Verdict{Code: DoesNotFit, Reasons: reasons[i : i+1 : i+1]}
			} else {
				verdict.Reasons = append(verdict.Reasons, reasons[i])
			}
			if wanted.Exceeds(r.allocatable) {
				verdict.Code = Unresolvable
			}
		}
		return verdict
	}
}
