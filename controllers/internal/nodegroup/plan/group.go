package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
)

type group struct {
	// Group has a copy of the NodeGroup, whose status the plan edits.
	Group
	stored      *v1alpha1.NodeGroup
	isDuplicate bool

	// nodes is from old to new.
	nodes    []*node
	machines map[string]*Machine
	// live is the machines that are not being deleted, by name. nodeOf has a Machine's node even if that is not the group's.
	live   []*Machine
	nodeOf map[*Machine]*node

	// template is nil for the reason in noTemplate. blank is a node of it that never gets pods.
	template   *template
	noTemplate string
	blank      *node
	// equipment is what a new node must report before it counts.
	equipment sets.Set[string]
	// coming is the nodes that have been asked for, and then the added ones, which this plan asks for.
	coming []*node
	added  int32
	// addedFor names who they are for.
	addedFor []string
	// isWanted says that pods wait which a larger group would take.
	isWanted bool

	plan GroupPlan
}

// obstacle is why a group cannot grow or shrink. The zero value is none.
type obstacle struct{ reason, message string }

func (p *planner) readGroups() {
	for _, given := range p.state.Groups {
		g := &group{Group: Group{given.DeepCopy(), given.Target}, stored: given.NodeGroup, machines: map[string]*Machine{}, nodeOf: map[*Machine]*node{}}
		p.groups = append(p.groups, g)
	}
	// Of two groups with one target, the older has it.
	slices.SortFunc(p.groups, func(a, b *group) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	owners := map[v1alpha1.ScaleTargetRef]string{}
	for _, g := range p.groups {
		target := g.Spec.ScaleTargetRef
		target.APIVersion, _, _ = strings.Cut(target.APIVersion, "/")
		if owners[target] = cmp.Or(owners[target], g.Name); owners[target] != g.Name {
			g.isDuplicate, g.Target = true, Target{Fault: "the group " + owners[target] + " has the same target"}
		}
		for _, m := range g.Target.Machines {
			if g.machines[m.Name] = m; !m.IsDeleting {
				g.live = append(g.live, m)
			}
		}
		slices.SortFunc(g.live, func(a, b *Machine) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(p.groups, func(a, b *group) int { return cmp.Compare(a.Name, b.Name) })
}

func (g *group) size() int32 { return g.Target.Replicas + g.added }

func (g *group) decide(d Decision) { g.plan.Decisions = append(g.plan.Decisions, d) }

// resize changes the status even when it repeats an attempt, so that each follows a write to Sluice's store.
func (p *planner) resize(g *group, r Resize) {
	g.plan.Resize, g.Status.LastResize = &r, &v1alpha1.NodeGroupResize{From: g.Target.Replicas, To: r.To, Time: p.stamp()}
}

// growthObstacle does not count the lack of a template, without which a group still grows to its minimum.
func (p *planner) growthObstacle(g *group) obstacle {
	switch backoff := g.Status.Backoff; {
	case g.Target.Fault != "":
		return obstacle{"TargetUnavailable", g.Target.Fault}
	case backoff != nil && !p.hasReached(backoff.Until.Time):
		return obstacle{"BackingOff", "it backs off until " + timeText(backoff.Until.Time) + ": " + backoff.Message}
	case g.size() >= *g.Spec.MaxSize:
		return obstacle{"AtMaximum", "it is at its maximum of " + nodesText(*g.Spec.MaxSize)}
	}
	return obstacle{}
}

// namingObstacle is why a smaller size might take another machine than the one that is marked.
func (g *group) namingObstacle() obstacle {
	switch {
	case g.Target.Fault != "":
		return obstacle{"TargetUnavailable", g.Target.Fault}
	case g.Target.GrowOnly != "":
		return obstacle{"GrowOnly", g.Target.GrowOnly}
	}
	for _, m := range g.live {
		if m.Set != g.live[0].Set {
			return obstacle{"RollingOut", "its Machines are being replaced, so the one to go cannot be named"}
		}
		if m.IsMarkedByAnother {
			return obstacle{"MachineMarked", "somebody else has marked the Machine " + m.Name + " as the next to go"}
		}
	}
	return obstacle{}
}
