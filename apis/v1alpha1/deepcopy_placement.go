package v1alpha1

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopy returns a copy that shares nothing with p.
func (p *PlacementPolicy) DeepCopy() *PlacementPolicy {
	return copyPointer(p, func(p PlacementPolicy) PlacementPolicy {
		p.ObjectMeta, p.Spec = *p.ObjectMeta.DeepCopy(), p.Spec.deepCopy()
		return p
	})
}

// DeepCopy returns a copy that shares nothing with m.
func (m *MemberCluster) DeepCopy() *MemberCluster {
	return copyPointer(m, func(m MemberCluster) MemberCluster {
		m.ObjectMeta, m.Status = *m.ObjectMeta.DeepCopy(), m.Status.deepCopy()
		m.Spec.Zones, m.Spec.Taints = slices.Clone(m.Spec.Zones), copyItems(m.Spec.Taints, (*corev1.Taint).DeepCopy)
		return m
	})
}

// DeepCopy returns a copy that shares nothing with p.
func (p *Placement) DeepCopy() *Placement {
	return copyPointer(p, func(p Placement) Placement {
		p.ObjectMeta = *p.ObjectMeta.DeepCopy()
		p.Spec.Shares, p.Spec.Evictions, p.Spec.PreviousClusters = slices.Clone(p.Spec.Shares), slices.Clone(p.Spec.Evictions), slices.Clone(p.Spec.PreviousClusters)
		p.Status.Conditions, p.Status.Shares = slices.Clone(p.Status.Conditions), slices.Clone(p.Status.Shares)
		return p
	})
}

// DeepCopyObject implements runtime.Object.
func (p *PlacementPolicy) DeepCopyObject() runtime.Object { return p.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (m *MemberCluster) DeepCopyObject() runtime.Object { return m.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (p *Placement) DeepCopyObject() runtime.Object { return p.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *PlacementPolicyList) DeepCopyObject() runtime.Object {
	return &PlacementPolicyList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: copyItems(l.Items, (*PlacementPolicy).DeepCopy)}
}

// DeepCopyObject implements runtime.Object.
func (l *MemberClusterList) DeepCopyObject() runtime.Object {
	return &MemberClusterList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: copyItems(l.Items, (*MemberCluster).DeepCopy)}
}

// DeepCopyObject implements runtime.Object.
func (l *PlacementList) DeepCopyObject() runtime.Object {
	return &PlacementList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: copyItems(l.Items, (*Placement).DeepCopy)}
}

func (s PlacementPolicySpec) deepCopy() PlacementPolicySpec {
	picks := s.WorkloadSelector
	s.WorkloadSelector = WorkloadSelector{slices.Clone(picks.ClusterQueues), slices.Clone(picks.Namespaces), picks.LabelSelector.DeepCopy()}
	s.ClusterAffinity = copyPointer(s.ClusterAffinity, ClusterAffinity.deepCopy)
	s.ClusterTolerations, s.SpreadConstraints = copyItems(s.ClusterTolerations, (*corev1.Toleration).DeepCopy), slices.Clone(s.SpreadConstraints)
	s.ReplicaScheduling = copyPointer(s.ReplicaScheduling, func(r ReplicaScheduling) ReplicaScheduling {
		r.WeightPreference = copyPointer(r.WeightPreference, WeightPreference.deepCopy)
		return r
	})
	return s
}

func (a ClusterAffinity) deepCopy() ClusterAffinity {
	a.LabelSelector, a.ClusterNames, a.Exclude = a.LabelSelector.DeepCopy(), slices.Clone(a.ClusterNames), slices.Clone(a.Exclude)
	a.FieldSelector = copyPointer(a.FieldSelector, func(s FieldSelector) FieldSelector {
		return FieldSelector{copyItems(s.MatchExpressions, (*corev1.NodeSelectorRequirement).DeepCopy)}
	})
	return a
}

func (p WeightPreference) deepCopy() WeightPreference {
	p.StaticWeightList = copyEach(p.StaticWeightList, func(w StaticWeight) StaticWeight { return StaticWeight{w.TargetCluster.deepCopy(), w.Weight} })
	return p
}

func (s MemberClusterStatus) deepCopy() MemberClusterStatus {
	s.Conditions, s.LastHeartbeatTime = slices.Clone(s.Conditions), s.LastHeartbeatTime.DeepCopy()
	s.APIEnablements = copyEach(s.APIEnablements, func(e APIEnablement) APIEnablement { return APIEnablement{e.GroupVersion, slices.Clone(e.Kinds)} })
	s.ResourceSummary = copyPointer(s.ResourceSummary, func(r ResourceSummary) ResourceSummary {
		return ResourceSummary{r.Source, r.Allocatable.DeepCopy(), r.Allocated.DeepCopy(), r.Allocating.DeepCopy()}
	})
	return s
}

func copyPointer[T any](pointer *T, deepCopy func(T) T) *T {
	if pointer == nil {
		return nil
	}
	return new(deepCopy(*pointer))
}

// copyItems is copyEach for a DeepCopy method that works on pointers.
func copyItems[T any](items []T, deepCopy func(*T) *T) []T {
	return copyEach(items, func(item T) T { return *deepCopy(&item) })
}
