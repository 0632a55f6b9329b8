package v1

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// DeepCopy returns a copy that shares nothing with q.
func (q *ClusterResourceQuota) DeepCopy() *ClusterResourceQuota {
	if q == nil {
		return nil
	}
	return &ClusterResourceQuota{TypeMeta: q.TypeMeta, ObjectMeta: *q.ObjectMeta.DeepCopy(), Spec: q.Spec.deepCopy(), Status: q.Status.deepCopy()}
}

// DeepCopy returns a copy that shares nothing with q.
func (q *AppliedClusterResourceQuota) DeepCopy() *AppliedClusterResourceQuota {
	return (*AppliedClusterResourceQuota)((*ClusterResourceQuota)(q).DeepCopy())
}

// DeepCopyObject implements runtime.Object.
func (q *ClusterResourceQuota) DeepCopyObject() runtime.Object { return q.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (q *AppliedClusterResourceQuota) DeepCopyObject() runtime.Object { return q.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *ClusterResourceQuotaList) DeepCopyObject() runtime.Object {
	return &ClusterResourceQuotaList{
		TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: copyEach(l.Items, (*ClusterResourceQuota).DeepCopy),
	}
}

// DeepCopyObject implements runtime.Object.
func (l *AppliedClusterResourceQuotaList) DeepCopyObject() runtime.Object {
	return &AppliedClusterResourceQuotaList{
		TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: copyEach(l.Items, (*AppliedClusterResourceQuota).DeepCopy),
	}
}

func (s ClusterResourceQuotaSpec) deepCopy() ClusterResourceQuotaSpec {
	s.Selector.LabelSelector = s.Selector.LabelSelector.DeepCopy()
	s.Selector.AnnotationSelector = maps.Clone(s.Selector.AnnotationSelector)
	s.Quota = *s.Quota.DeepCopy()
	return s
}

func (s ClusterResourceQuotaStatus) deepCopy() ClusterResourceQuotaStatus {
	s.Total = *s.Total.DeepCopy()
	s.Namespaces = copyEach(s.Namespaces, func(n *ResourceQuotaStatusByNamespace) *ResourceQuotaStatusByNamespace {
		return &ResourceQuotaStatusByNamespace{Namespace: n.Namespace, Status: *n.Status.DeepCopy()}
	})
	return s
}

func copyEach[T any](items []T, deepCopy func(*T) *T) []T {
	copies := slices.Clone(items)
	for i := range copies {
		copies[i] = *deepCopy(&items[i])
	}
	return copies
}
