package v1alpha1

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopy returns a copy that shares nothing with g.
func (g *NodeGroup) DeepCopy() *NodeGroup {
	return copyPointer(g, func(g NodeGroup) NodeGroup {
		g.ObjectMeta, g.Spec, g.Status = *g.ObjectMeta.DeepCopy(), g.Spec.deepCopy(), g.Status.deepCopy()
		return g
	})
}

// DeepCopyObject implements runtime.Object.
func (g *NodeGroup) DeepCopyObject() runtime.Object { return g.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *NodeGroupList) DeepCopyObject() runtime.Object {
	return &NodeGroupList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: copyItems(l.Items, (*NodeGroup).DeepCopy)}
}

func (s NodeGroupSpec) deepCopy() NodeGroupSpec {
	s.MaxSize, s.NodeSelector = copyPointer(s.MaxSize, func(size int32) int32 { return size }), maps.Clone(s.NodeSelector)
	s.Template = copyPointer(s.Template, NodeTemplate.deepCopy)
	return s
}

func (t NodeTemplate) deepCopy() NodeTemplate {
	t.Allocatable, t.Labels, t.VolumeLimits = t.Allocatable.DeepCopy(), maps.Clone(t.Labels), maps.Clone(t.VolumeLimits)
	t.Taints = copyItems(t.Taints, (*corev1.Taint).DeepCopy)
	return t
}

func (s NodeGroupStatus) deepCopy() NodeGroupStatus {
	s.Conditions, s.UnneededNodes, s.KeptNodes = slices.Clone(s.Conditions), slices.Clone(s.UnneededNodes), slices.Clone(s.KeptNodes)
	s.LastScaleUpTime, s.LastScaleDownFailureTime = s.LastScaleUpTime.DeepCopy(), s.LastScaleDownFailureTime.DeepCopy()
	s.ObservedNode = copyPointer(s.ObservedNode, func(n ObservedNode) ObservedNode {
		n.Capacity, n.Template = n.Capacity.DeepCopy(), n.Template.deepCopy()
		return n
	})
	s.LastResize = copyPointer(s.LastResize, func(r NodeGroupResize) NodeGroupResize { return r })
	s.ScaleUp = copyPointer(s.ScaleUp, func(u NodeGroupScaleUp) NodeGroupScaleUp {
		u.Requests = slices.Clone(u.Requests)
		return u
	})
	s.Backoff = copyPointer(s.Backoff, func(b NodeGroupBackoff) NodeGroupBackoff {
		b.Requests = slices.Clone(b.Requests)
		return b
	})
	s.Removals = copyEach(s.Removals, func(r NodeRemoval) NodeRemoval {
		r.LastEvictionTime = r.LastEvictionTime.DeepCopy()
		return r
	})
	return s
}
