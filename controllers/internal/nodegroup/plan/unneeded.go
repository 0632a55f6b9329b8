package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
)

// mostKeptNodes bounds a status.
const mostKeptNodes = 20

// candidate is a node of which little is used, and that nothing on it holds.
type candidate struct {
	*node
	movers      []*Pod
	utilization float64
	// since is now unless an earlier plan has found it unneeded.
	since time.Time
}

// findUnneeded notes the nodes that could go all together, with their pods moved to those that stay.
func (p *planner) findUnneeded() {
	var candidates []candidate
	spare := map[*group]int32{}
	for _, g := range p.groups {
		candidates, spare[g] = append(candidates, p.candidatesOf(g)...), g.spareMachines()
	}
	// The order keeps a timer running for as long as it can.
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(trueFirst(len(a.movers) == 0, len(b.movers) == 0), a.since.Compare(b.since), cmp.Compare(a.utilization, b.utilization))
	})
	// Pods go to the nodes that stay anyway, and only then to the candidates that are least likely to go.
	isCandidate := map[*node]bool{}
	var lastResort []*node
	for _, c := range slices.Backward(candidates) {
		if isCandidate[c.node] = true; c.stage == ready {
			lastResort = append(lastResort, c.node)
		}
	}
	destinations := append(slices.DeleteFunc(slices.Clone(p.open), func(n *node) bool { return isCandidate[n] }), lastResort...)

	for _, c := range candidates {
		g, mark := c.group, p.mark()
		if spare[g] <= 0 {
			continue
		}
		if c.bookedFor != "" {
			g.keep(c.node, "it is booked for "+c.bookedFor)
			continue
		}
		if c.isUnneeded = true; len(p.placeAll(p.batchesOf(c.movers), destinations)) > 0 {
			c.isUnneeded = false
			p.takeBack(mark)
			g.keep(c.node, "its pods do not fit on other nodes")
			continue
		}
		p.book(mark, "the pods of the unneeded node "+c.object.Name)
		spare[g]--
		g.Status.UnneededNodes = append(g.Status.UnneededNodes, v1alpha1.UnneededNode{Name: c.object.Name, Since: metav1.NewMicroTime(c.since)})
		p.unneeded = append(p.unneeded, c)
	}
	for _, g := range p.groups {
		slices.SortFunc(g.Status.UnneededNodes, func(a, b v1alpha1.UnneededNode) int { return cmp.Compare(a.Name, b.Name) })
		slices.SortFunc(g.Status.KeptNodes, func(a, b v1alpha1.KeptNode) int { return cmp.Compare(a.Name, b.Name) })
		g.Status.KeptNodes = g.Status.KeptNodes[:min(len(g.Status.KeptNodes), mostKeptNodes)]
	}
}

// candidatesOf also clears the lists in the status, which findUnneeded fills again.
func (p *planner) candidatesOf(g *group) (candidates []candidate) {
	since := map[string]time.Time{}
	for _, u := range g.Status.UnneededNodes {
		since[u.Name] = u.Since.Time
	}
	g.Status.UnneededNodes, g.Status.KeptNodes = nil, nil
	if g.namingObstacle().reason != "" || g.spareMachines() <= 0 {
		return nil
	}
	for _, n := range g.nodes {
		if n.stage != ready && n.stage != unready || n.removal() != nil {
			continue
		}
		c := candidate{node: n, utilization: p.utilization(n), since: cmp.Or(since[n.object.Name], p.now)}
		if c.utilization > p.ScaleDownUtilizationThreshold {
			continue
		}
		if n.machine == nil {
			g.keep(n, "no Machine of the target is known to be its")
		} else if reason := p.blocker(n, false); reason != "" {
			g.keep(n, reason)
		} else {
			c.movers = p.movers(n)
			candidates = append(candidates, c)
		}
	}
	return candidates
}

func (p *planner) movers(n *node) []*Pod {
	return slices.DeleteFunc(p.occupants(n), func(pod *Pod) bool { return !pod.mustMove() })
}

func (g *group) keep(n *node, reason string) {
	g.Status.KeptNodes = append(g.Status.KeptNodes, v1alpha1.KeptNode{Name: n.object.Name, Reason: capitalized(reason)})
}

// spareMachines is how many more could go without taking the group below its minimum.
func (g *group) spareMachines() int32 {
	staying, size := int32(len(g.live)), g.Target.Replicas
	for _, r := range g.Status.Removals {
		if m := g.machines[r.Machine]; m != nil && !m.IsDeleting {
			staying--
		}
		if r.Phase != v1alpha1.RemovalDeleting {
			size--
		}
	}
	return min(staying, size) - g.Spec.MinSize
}

// pausedUntil is when nodes may be removed again, in any group.
func (p *planner) pausedUntil() (until time.Time) {
	extend := func(since *metav1.MicroTime, pause time.Duration) {
		if since != nil && since.Add(pause).After(until) {
			until = since.Add(pause)
		}
	}
	for _, g := range p.groups {
		extend(g.Status.LastScaleUpTime, p.ScaleDownDelayAfterAdd)
		extend(g.Status.LastScaleDownFailureTime, pauseAfterFailure)
	}
	return until
}
