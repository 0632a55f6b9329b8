package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// conclude puts into words what the plan has found.
func (p *planner) conclude(g *group) GroupPlan {
	growing, shrinking := p.growthObstacle(g), g.namingObstacle()
	if growing.reason == "" && g.template == nil {
		growing = obstacle{"NoTemplate", g.noTemplate}
	}
	if until := p.pausedUntil(); shrinking.reason == "" && g.size() <= g.Spec.MinSize {
		shrinking = obstacle{"AtMinimum", "it is at its minimum of " + nodesText(g.Spec.MinSize)}
	} else if shrinking.reason == "" && !p.hasReached(until) {
		shrinking = obstacle{"Paused", "no group shrinks until " + timeText(until) + ", after a scale-up or a failed removal"}
	}
	p.setCondition(g, v1alpha1.NodeGroupCanGrow, growing, "BelowMaximum")
	p.setCondition(g, v1alpha1.NodeGroupCanShrink, shrinking, "AboveMinimum")

	switch status := &g.Status; {
	case growing.reason == "TargetUnavailable", growing.reason == "BackingOff":
		status.Message = "Cannot grow: " + growing.message
	case status.ComingNodes > 0:
		status.Message = "Waiting for " + nodesText(status.ComingNodes)
	case len(status.Removals) > 0:
		status.Message = "Removing " + nodesText(int32(len(status.Removals)))
	case growing.reason == "NoTemplate", growing.reason == "AtMaximum" && g.isWanted:
		status.Message = "Cannot grow: " + growing.message
	case g.isWanted:
		status.Message = "Waiting pods need more than its maximum of " + nodesText(*g.Spec.MaxSize)
	case status.OverdueNodes > 0:
		status.Message = nodesText(status.OverdueNodes) + " never came"
	case len(status.UnneededNodes) > 0:
		status.Message = nodesText(int32(len(status.UnneededNodes))) + " not needed"
	default:
		status.Message = ""
	}
	g.plan.Group, g.plan.IsChanged = g.NodeGroup, !equality.Semantic.DeepEqual(g.Status, g.stored.Status)
	return g.plan
}

func (p *planner) setCondition(g *group, conditionType string, o obstacle, otherwise string) {
	condition := metav1.Condition{
		Type: conditionType, Status: metav1.ConditionTrue, Reason: otherwise, ObservedGeneration: g.Generation, LastTransitionTime: metav1.NewTime(p.now),
	}
	if o.reason != "" {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, o.reason, capitalized(o.message)
	}
	meta.SetStatusCondition(&g.Status.Conditions, condition)
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func nodesText(count int32) string { return countText(int64(count), "node") }

func countText(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// listText names the first few.
func listText(items []string, separator string) string {
	const shown = 5
	if len(items) > shown {
		items = append(items[:shown:shown], fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.Join(items, separator)
}
