package plan

import (
	"fmt"
	"slices"
	"time"

	"sluice.dev/sluice/apis/v1alpha1"
)

// This file takes a machine out: its node is tainted and drained, it is marked as the next to go, and only then is
// the target made smaller. Each step waits until the cluster shows the one before.

func (g *group) removalOf(m *Machine) *v1alpha1.NodeRemoval {
	return g.findRemoval(func(r v1alpha1.NodeRemoval) bool { return r.Machine == m.Name })
}

// removal is nil for a node that stays.
func (n *node) removal() *v1alpha1.NodeRemoval {
	if n.group == nil {
		return nil
	}
	return n.group.findRemoval(func(r v1alpha1.NodeRemoval) bool { return r.Node == n.object.Name })
}

func (g *group) findRemoval(matches func(v1alpha1.NodeRemoval) bool) *v1alpha1.NodeRemoval {
	if i := slices.IndexFunc(g.Status.Removals, matches); i >= 0 {
		return &g.Status.Removals[i]
	}
	return nil
}

// subjectsOf returns nil for what is gone, or has never come.
func (g *group) subjectsOf(r *v1alpha1.NodeRemoval) (m *Machine, n *node) {
	if m = g.machines[r.Machine]; g.nodeOf[m] != nil {
		return m, g.nodeOf[m]
	}
	if i := slices.IndexFunc(g.nodes, func(n *node) bool { return n.object.Name == r.Node }); i >= 0 {
		n = g.nodes[i]
	}
	return m, n
}

func subjectText(r *v1alpha1.NodeRemoval) string {
	if r.Node == "" {
		return "the Machine " + r.Machine
	}
	return "the node " + r.Node
}

// keepRemovals lets goesOn edit each removal, and drops those for which it is false.
func (g *group) keepRemovals(goesOn func(*v1alpha1.NodeRemoval) bool) {
	for i := 0; i < len(g.Status.Removals); {
		if goesOn(&g.Status.Removals[i]) {
			i++
		} else {
			g.Status.Removals = slices.Delete(g.Status.Removals, i, i+1)
		}
	}
}

// cancel is for keepRemovals to return.
func (g *group) cancel(r *v1alpha1.NodeRemoval, reason string) (goesOn bool) {
	g.decide(Decision{Reason: "ScaleDownCancelled", Nodes: 1, Message: fmt.Sprintf("Keeping %s after all: %s", subjectText(r), reason)})
	return false
}

func (p *planner) failRemoval(g *group, nodes int32, message string) {
	g.Status.LastScaleDownFailureTime = new(p.stamp())
	g.decide(Decision{Reason: "ScaleDownFailed", IsFailure: true, Nodes: nodes, Message: fmt.Sprintf("%s. No group shrinks for %s", message, pauseAfterFailure)})
}

// followRemovals brings them up to date with the cluster. A status that was restored from a backup, or lost, gets
// no more trust than any other.
func (p *planner) followRemovals(g *group) {
	if g.Target.Fault != "" || g.Target.GrowOnly != "" {
		// One that has come further may be past recall, and only the Machines can tell.
		g.keepRemovals(func(r *v1alpha1.NodeRemoval) bool {
			_, n := g.subjectsOf(r)
			return r.Phase != v1alpha1.RemovalDraining && n != nil || g.cancel(r, g.namingObstacle().message)
		})
	} else {
		surplus, marked := len(g.live)-int(g.Target.Replicas), 0
		for _, m := range g.live {
			if m.IsMarked {
				marked++
			}
			// To take the mark off now would have the provider delete a machine of its own choice.
			if m.IsMarked && surplus > 0 && g.removalOf(m) == nil {
				g.Status.Removals = append(g.Status.Removals, v1alpha1.NodeRemoval{Machine: m.Name, Phase: v1alpha1.RemovalDeleting, StartTime: p.stamp()})
			}
		}
		g.keepRemovals(func(r *v1alpha1.NodeRemoval) bool { return p.followRemoval(g, r, surplus, marked) })
	}
	for _, n := range g.nodes {
		// One that is only waiting for its mark to come off counts as coming.
		if r := n.removal(); r != nil && r.Phase == v1alpha1.RemovalDeleting || r == nil && n.machine != nil && n.machine.IsMarked {
			n.stage = leaving
		}
	}
}

// followRemoval takes how many live Machines are beyond the target size, and how many are marked.
func (p *planner) followRemoval(g *group, r *v1alpha1.NodeRemoval, surplus, marked int) (goesOn bool) {
	m, n := g.subjectsOf(r)
	hasJustJoined := r.Node == "" && (n != nil || m != nil && m.Node != "")
	if n != nil {
		r.Node = n.object.Name
	}
	switch {
	case m == nil && n == nil:
		if r.Node != "" {
			g.decide(Decision{Reason: "NodeRemoved", Nodes: 1, Message: capitalized(subjectText(r)) + " is gone"})
		}
		return false
	case m == nil, m.IsDeleting, m.IsMarked && (surplus >= marked || surplus > 0 && r.Phase == v1alpha1.RemovalDeleting):
		r.Phase = v1alpha1.RemovalDeleting
		return true
	case r.Phase == v1alpha1.RemovalDeleting:
		return g.cancel(r, "the target has room for it again")
	case hasJustJoined:
		return g.cancel(r, "it has joined")
	case g.namingObstacle().reason != "":
		return g.cancel(r, g.namingObstacle().message)
	case g.spareMachines() < 0:
		return g.cancel(r, "the group would be below its minimum")
	case n != nil && n.group != g:
		return g.cancel(r, "it no longer matches spec.nodeSelector")
	case n != nil && p.blocker(n, true) != "":
		return g.cancel(r, p.blocker(n, true))
	}
	return p.isInTime(g, r, n)
}

func (p *planner) isInTime(g *group, r *v1alpha1.NodeRemoval, n *node) bool {
	var occupants []*Pod
	if n != nil {
		occupants = p.occupants(n)
	}
	hurried := slices.DeleteFunc(slices.Clone(occupants), (*Pod).waitsForCompletion)
	// The wait for pods to complete has no limit, and leaves time for the steps that follow it.
	if len(hurried) == 0 && len(occupants) > 0 && p.hasReached(r.StartTime.Add(drainTimeout/2)) {
		r.StartTime = p.stamp()
	}
	if !p.hasReached(r.StartTime.Add(drainTimeout)) {
		return true
	}
	cause := "it could not be tainted, or its Machine could not be marked"
	if len(hurried) > 0 {
		cause = fmt.Sprintf("the Pod %s has not left", hurried[0].NamespacedName)
	}
	p.failRemoval(g, 1, fmt.Sprintf("Gave up on removing %s after %s: %s", subjectText(r), drainTimeout, cause))
	return false
}

// rehouseDrained keeps room for the pods that have yet to leave a node, or keeps the node.
func (p *planner) rehouseDrained() {
	for _, g := range p.groups {
		g.keepRemovals(func(r *v1alpha1.NodeRemoval) bool {
			_, n := g.subjectsOf(r)
			if n == nil || r.Phase == v1alpha1.RemovalDeleting {
				return true
			}
			mark := p.mark()
			if len(p.placeAll(p.batchesOf(p.movers(n)), p.open)) > 0 {
				p.takeBack(mark)
				return g.cancel(r, "its pods no longer fit on other nodes")
			}
			p.book(mark, "the pods of the drained node "+r.Node)
			return true
		})
	}
}

// startRemovals takes the nodes that have been unneeded for long enough.
func (p *planner) startRemovals() {
	removals, drains := 0, 0
	for _, g := range p.groups {
		if g.Status.ComingNodes > 0 {
			// A smaller size could now take one of the new machines instead.
			g.keepRemovals(func(r *v1alpha1.NodeRemoval) bool {
				return r.Phase == v1alpha1.RemovalDeleting || g.cancel(r, "the group is growing")
			})
		}
		p.giveUpOverdue(g)
		for i := range g.Status.Removals {
			m, n := g.subjectsOf(&g.Status.Removals[i])
			if m != nil && n != nil {
				removals++
			}
			if n != nil && n.stage != leaving && slices.ContainsFunc(p.occupants(n), func(pod *Pod) bool { return !pod.waitsForCompletion() }) {
				drains++
			}
		}
	}
	for _, c := range p.unneeded {
		g, wait := c.group, p.ScaleDownUnneededTime
		if c.stage == unready {
			wait = p.ScaleDownUnreadyTime
		}
		isDue := p.hasReached(c.since.Add(wait)) && p.hasReached(p.pausedUntil())
		if !isDue || g.Status.ComingNodes > 0 || g.spareMachines() <= 0 || removals >= mostRemovals || len(c.movers) > 0 && drains >= mostDrains {
			continue
		}
		removals, drains = removals+1, drains+min(len(c.movers), 1)
		g.Status.Removals = append(g.Status.Removals, v1alpha1.NodeRemoval{Machine: c.machine.Name, Node: c.object.Name, Phase: v1alpha1.RemovalDraining, StartTime: p.stamp()})
		g.Status.UnneededNodes = slices.DeleteFunc(g.Status.UnneededNodes, func(u v1alpha1.UnneededNode) bool { return u.Name == c.object.Name })
		g.decide(Decision{Reason: "ScaleDownStarted", Nodes: 1, Message: fmt.Sprintf("Removing the node %s, which has not been needed for %s: %.0f%% of it is used, and %s must move",
			c.object.Name, p.now.Sub(c.since).Round(time.Second), 100*c.utilization, countText(int64(len(c.movers)), "pod"))})
	}
}

// mayRevert reports whether a group should be rid of the machines that never came.
func (p *planner) mayRevert(g *group) bool {
	failure := g.Status.LastScaleDownFailureTime
	return g.Status.OverdueNodes > 0 && g.Status.ComingNodes == 0 && g.namingObstacle().reason == "" && (failure == nil || p.hasReached(failure.Add(pauseAfterFailure)))
}

// giveUpOverdue removes the machines that have no node, or one that has not started and is empty.
func (p *planner) giveUpOverdue(g *group) {
	if !p.mayRevert(g) {
		return
	}
	for _, m := range g.live {
		n := g.nodeOf[m]
		// A Machine that names a node which is not here may be at work in another cluster.
		isStillborn := n == nil && m.Node == "" || n != nil && n.group == g && n.stage == starting && len(p.occupants(n)) == 0 && p.blocker(n, false) == ""
		if !isStillborn || g.removalOf(m) != nil || g.spareMachines() <= 0 {
			continue
		}
		r := v1alpha1.NodeRemoval{Machine: m.Name, Phase: v1alpha1.RemovalDraining, StartTime: p.stamp()}
		if n != nil {
			r.Node = n.object.Name
		}
		g.Status.Removals = append(g.Status.Removals, r)
	}
}

// drain evicts the pods of the nodes that have their taint, and has the Machines of the empty ones marked.
func (p *planner) drain(g *group) {
	for i := range g.Status.Removals {
		r := &g.Status.Removals[i]
		m, n := g.subjectsOf(r)
		if m == nil || r.Phase == v1alpha1.RemovalDeleting {
			continue
		}
		r.Phase = v1alpha1.RemovalDraining
		switch {
		case n != nil && (!slices.ContainsFunc(n.object.Spec.Taints, isRemovalTaint) || !p.hasReached(r.StartTime.Add(taintDelay))):
		case n == nil || len(p.occupants(n)) == 0:
			r.Phase = v1alpha1.RemovalDrained
		case len(p.movers(n)) > 0 && (r.LastEvictionTime == nil || p.hasReached(r.LastEvictionTime.Add(evictionInterval))):
			r.LastEvictionTime = new(p.stamp())
			for _, pod := range p.movers(n) {
				g.plan.Evictions = append(g.plan.Evictions, Eviction{g.Name, pod, min(pod.graceSeconds, int64(longestGrace.Seconds()))})
			}
		}
	}
	for _, m := range g.live {
		if r := g.removalOf(m); m.IsMarked != (r != nil && r.Phase != v1alpha1.RemovalDraining) {
			g.plan.Machines = append(g.plan.Machines, m)
		}
	}
}

// reduce sets the size to the number of Machines that are not marked. To do that twice is to do it once.
func (p *planner) reduce(g *group) {
	if len(g.plan.Machines) > 0 || g.Status.ComingNodes > 0 || g.namingObstacle().reason != "" {
		return
	}
	var vacated []string
	var unmarked, drained int32
	for _, m := range g.live {
		if r := g.removalOf(m); !m.IsMarked {
			unmarked++
		} else if r.Phase == v1alpha1.RemovalDrained {
			if drained++; r.Node != "" {
				vacated = append(vacated, r.Node)
			}
		}
	}
	// Replicas that have no Machine go first, so they must all be meant to.
	from, to := g.Target.Replicas, max(unmarked, g.Spec.MinSize)
	if unmade := from - unmarked - drained; to >= from || unmade > g.Status.OverdueNodes || drained == 0 && !p.mayRevert(g) {
		return
	}
	decision := Decision{Reason: "ScaledDown", Nodes: from - to, Message: fmt.Sprintf("Shrank from %d to %s, without %s", from, nodesText(to), listText(vacated, ", "))}
	if len(vacated) == 0 {
		decision = revertedDecision(from, to)
	}
	p.resize(g, Resize{To: to, Vacated: vacated, Decision: decision})
}
