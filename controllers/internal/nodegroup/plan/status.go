package plan

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
)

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
