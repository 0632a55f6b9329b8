package plan

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
)

// This file follows a scale-up from the resize until the nodes have come, or are given up.

// enlarge asks for the nodes that the plan has added to a group, and those that it lacks to its minimum.
func (p *planner) enlarge(g *group) {
	if lack := g.Spec.MinSize - g.size(); lack > 0 && p.growthObstacle(g).reason == "" {
		g.added, g.addedFor = g.added+lack, append(g.addedFor, "its minimum")
	}
	if g.added == 0 {
		return
	}
	p.resize(g, Resize{To: g.size(), Decision: Decision{
		Reason: "ScaledUp", Nodes: g.added, Message: fmt.Sprintf("Grew from %d to %s, for %s", g.Target.Replicas, nodesText(g.size()), listText(g.addedFor, ", ")),
	}})
	p.expect(g)
	g.Status.ScaleUp.Deadline.Time = p.now.Add(p.MaxNodeProvisionTime)
	g.Status.LastScaleUpTime, g.Status.TargetSize, g.Status.ComingNodes = new(p.stamp()), g.size(), g.Status.ComingNodes+g.added
}

// expect begins the wait for a group's nodes, unless it has begun.
func (p *planner) expect(g *group) {
	if g.Status.ScaleUp == nil {
		g.Status.ScaleUp = &v1alpha1.NodeGroupScaleUp{FromSize: g.Target.Replicas, StartTime: p.stamp(), Deadline: metav1.NewMicroTime(p.now.Add(p.MaxNodeProvisionTime))}
	}
	p.hasReached(g.Status.ScaleUp.Deadline.Time)
}

// followScaleUp counts a group's nodes. Those that the target size has besides are coming, whoever has raised it.
func (p *planner) followScaleUp(g *group) {
	status := &g.Status
	if status.Backoff != nil && p.hasReached(status.Backoff.LastFailureTime.Add(backoffMemory)) {
		status.Backoff = nil
	}
	var present int32
	status.ReadyNodes = 0
	for _, n := range g.nodes {
		if n.stage == ready || n.stage == unready {
			present++
		}
		if n.stage == ready && n.removal() == nil {
			status.ReadyNodes++
		}
	}
	if g.Target.Fault != "" {
		// What was last seen stands for a while, lest another group grows for the same pods.
		if status.ScaleUp == nil || p.hasReached(status.ScaleUp.Deadline.Time) {
			status.ScaleUp, status.ComingNodes = nil, 0
		}
		status.ComingNodes = min(status.ComingNodes, max(status.TargetSize-present, 0))
		return
	}
	missing := max(g.Target.Replicas-present, 0)
	status.TargetSize, status.OverdueNodes = g.Target.Replicas, min(status.OverdueNodes, missing)
	status.ComingNodes = missing - status.OverdueNodes
	switch scaleUp := status.ScaleUp; {
	case status.ComingNodes == 0:
		if status.ScaleUp = nil; scaleUp != nil && g.Target.Replicas > scaleUp.FromSize {
			came := g.Target.Replicas - scaleUp.FromSize
			g.decide(Decision{Reason: "NodesReady", Nodes: came, Message: fmt.Sprintf("%s came in %s", nodesText(came), p.now.Sub(scaleUp.StartTime.Time).Round(time.Second))})
		}
	case scaleUp != nil && p.hasReached(scaleUp.Deadline.Time):
		p.revertGrowOnly(g)
		p.backOff(g, "ScaleUpTimedOut", status.ComingNodes, fmt.Sprintf("%s did not come within %s%s", nodesText(status.ComingNodes), p.MaxNodeProvisionTime, g.hint()))
		status.ScaleUp, status.OverdueNodes, status.ComingNodes = nil, missing, 0
	default:
		p.expect(g)
	}
}

// hint is for the likeliest mistakes in a new group.
func (g *group) hint() string {
	for _, m := range g.live {
		if n := g.nodeOf[m]; n != nil && n.group != g {
			return fmt.Sprintf(" (the node %s has joined, and does not match spec.nodeSelector)", n.object.Name)
		} else if n == nil && m.Node != "" {
			return fmt.Sprintf(" (the Machine %s has the node %s, which is not in this cluster)", m.Name, m.Node)
		}
	}
	for _, n := range g.nodes {
		if lacking := n.lacking(); n.stage == starting && len(lacking) > 0 {
			return fmt.Sprintf(" (the node %s has joined, and lacks %s)", n.object.Name, listText(lacking, ", "))
		}
	}
	return ""
}

// followRefusal takes note of a resize that the host did not allow.
func (p *planner) followRefusal(g *group) {
	last := g.Status.LastResize
	if g.Target.Refusal == "" || last == nil {
		return
	}
	message := fmt.Sprintf("the host refused to resize the target from %d to %d: %s", last.From, last.To, g.Target.Refusal)
	if last.To > last.From {
		p.backOff(g, "ScaleUpFailed", last.To-last.From, message)
		return
	}
	g.Status.Removals = slices.DeleteFunc(g.Status.Removals, func(r v1alpha1.NodeRemoval) bool { return r.Phase == v1alpha1.RemovalDrained })
	p.failRemoval(g, last.From-last.To, capitalized(message))
}

func (p *planner) backOff(g *group, reason string, nodes int32, message string) {
	if g.Status.Backoff == nil {
		g.Status.Backoff = new(v1alpha1.NodeGroupBackoff)
	}
	backoff, wait := g.Status.Backoff, firstBackoff
	for i := int32(0); i < backoff.Failures && wait < longestBackoff; i++ {
		wait = min(2*wait, longestBackoff)
	}
	backoff.Failures++
	backoff.LastFailureTime, backoff.Until, backoff.Message = p.stamp(), metav1.NewMicroTime(p.now.Add(wait)), message
	if g.Status.ScaleUp != nil {
		backoff.Requests = append(backoff.Requests, g.Status.ScaleUp.Requests...)
	}
	g.decide(Decision{Reason: reason, IsFailure: true, Nodes: nodes, Message: fmt.Sprintf("%s. The group backs off for %s", capitalized(message), wait)})
}

// revertGrowOnly takes a scale-up back where no Machine can be named, as far as that cannot cost a node.
func (p *planner) revertGrowOnly(g *group) {
	scaleUp := g.Status.ScaleUp
	// A new node of no group may be this one's, with other labels than the selector has.
	mayBeStray := func(n *node) bool {
		return n.group == nil && !n.object.CreationTimestamp.Time.Before(scaleUp.StartTime.Truncate(time.Second))
	}
	if g.Target.GrowOnly == "" || int(g.Target.Made) < len(g.nodes) || slices.ContainsFunc(p.nodes, mayBeStray) {
		return
	}
	to := max(scaleUp.FromSize, g.Spec.MinSize)
	if scaleUp.FromSize > 0 || len(g.nodes) > 0 {
		to = max(to, g.Target.Made)
	}
	if to < g.Target.Replicas {
		p.resize(g, Resize{To: to, Decision: revertedDecision(g.Target.Replicas, to)})
	}
}

func revertedDecision(from, to int32) Decision {
	return Decision{Reason: "ScaleUpReverted", Nodes: from - to, Message: fmt.Sprintf("Went back from %d to %s, without those that never came", from, nodesText(to))}
}
