package plan

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
)

// This file learns from a group's nodes what the next will be like. A node that was added in vain, for a wrong
// template or for what was peculiar to an older node, is the newest and is remembered. So the mistake is made once.

// learn gives a group its template, and tells its nodes that are ready from those that are still starting.
func (p *planner) learn(g *group) {
	declared, err := p.declaredTemplate(g)
	if seen := g.Status.ObservedNode; seen != nil && seen.Basis != g.basis() && g.Target.Fault == "" {
		g.Status.ObservedNode = nil
	}
	g.equipment = p.usualEquipment(g)
	if declared != nil {
		maps.Copy(g.equipment, equipmentOf(declared.object, declared.csi))
	}
	var up []*node
	for _, n := range g.nodes {
		if n.stage = p.stageOf(n); n.stage == ready {
			up = append(up, n)
		}
	}
	if len(up) > 0 && g.Target.Fault == "" {
		p.observe(g, up)
	}
	switch seen := g.Status.ObservedNode; {
	case seen != nil:
		g.template = newTemplate(seen.Template, seen.Capacity)
		if len(up) > 0 {
			g.template.static = slices.DeleteFunc(slices.Clone(up[len(up)-1].pods), func(pod *Pod) bool { return !pod.isMirror })
		}
	case err != nil:
		g.noTemplate = err.Error()
	default:
		g.template = declared
	}
}

// basis is equal for as long as nobody has said anything new about a group's nodes.
func (g *group) basis() string {
	annotations := maps.Clone(g.Target.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, capacityPrefix) })
	digest := fnv.New64a()
	// A map is printed in the order of its keys.
	fmt.Fprint(digest, g.Generation, annotations)
	return fmt.Sprintf("%016x", digest.Sum64())
}

// observe takes the ready nodes, from old to new.
func (p *planner) observe(g *group, up []*node) {
	newest, before := up[len(up)-1], g.Status.ObservedNode
	object := newest.object
	if before != nil && before.CreationTime.After(object.CreationTimestamp.Time) {
		return
	}
	isPeculiar := func(taint corev1.Taint) bool {
		lacks := func(taints []corev1.Taint) bool {
			return !slices.ContainsFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		}
		cameLate := before != nil && before.Name == object.Name && p.isGrown(newest) && lacks(before.Template.Taints)
		return cameLate || isPassingTaint(taint) || slices.ContainsFunc(up, func(n *node) bool { return lacks(n.object.Spec.Taints) })
	}
	seen := &v1alpha1.ObservedNode{Name: object.Name, CreationTime: object.CreationTimestamp.Rfc3339Copy(), Basis: g.basis(), Capacity: object.Status.Capacity, Template: v1alpha1.NodeTemplate{
		Allocatable: object.Status.Allocatable, Labels: object.Labels, Taints: slices.DeleteFunc(slices.Clone(object.Spec.Taints), isPeculiar), VolumeLimits: map[string]int32{},
	}}
	if len(seen.Capacity) == 0 {
		seen.Capacity = object.Status.Allocatable
	}
	for _, driver := range driversOf(newest.csi) {
		if seen.Template.VolumeLimits[driver.Name] = math.MaxInt32; driver.Allocatable != nil && driver.Allocatable.Count != nil {
			seen.Template.VolumeLimits[driver.Name] = *driver.Allocatable.Count
		}
	}
	g.Status.ObservedNode = seen
}

func isPassingTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || isStartupTaint(taint) || taint.Key == candidateTaint || taint.Key == removalTaint
}

// isGrown reports whether a node has had all the time that it may take to start.
func (p *planner) isGrown(n *node) bool {
	return p.hasReached(n.object.CreationTimestamp.Add(p.MaxNodeProvisionTime))
}

// equipmentOf names a node's devices and CSI drivers. Those register some time after it is ready, and until then the
// pods that it was added for would seem to need another.
func equipmentOf(object *corev1.Node, csi *storagev1.CSINode) sets.Set[string] {
	equipment := sets.New[string]()
	for name, quantity := range object.Status.Allocatable {
		if strings.Contains(string(name), "/") && !quantity.IsZero() {
			equipment.Insert("the resource " + string(name))
		}
	}
	for _, driver := range driversOf(csi) {
		equipment.Insert("the CSI driver " + driver.Name)
	}
	return equipment
}

// usualEquipment is what the node that was last observed has, and all that are grown have too.
func (p *planner) usualEquipment(g *group) sets.Set[string] {
	seen := g.Status.ObservedNode
	if seen == nil {
		return sets.New[string]()
	}
	t := newTemplate(seen.Template, nil)
	usual := equipmentOf(t.object, t.csi)
	for _, n := range g.nodes {
		if len(usual) > 0 && n.stage == ready && p.isGrown(n) {
			usual = usual.Intersection(equipmentOf(n.object, n.csi))
		}
	}
	return usual
}

// lacking is what a node has yet to report.
func (n *node) lacking() []string {
	if n.group == nil || len(n.group.equipment) == 0 {
		return nil
	}
	return sets.List(n.group.equipment.Difference(equipmentOf(n.object, n.csi)))
}
