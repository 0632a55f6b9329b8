package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "quota.openshift.io", Version: "v1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&ClusterResourceQuota{}, &ClusterResourceQuotaList{}, &AppliedClusterResourceQuota{}, &AppliedClusterResourceQuotaList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// ClusterResourceQuota is one ResourceQuota over all the namespaces that it selects.
type ClusterResourceQuota struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec has the namespaces and their common limits.
	Spec ClusterResourceQuotaSpec `json:"spec"`
	// Status has the limits that are enforced, and what is used of them.
	Status ClusterResourceQuotaStatus `json:"status,omitzero"`
}

// ClusterResourceQuotaSpec has the namespaces and their common limits.
type ClusterResourceQuotaSpec struct {
	// Selector chooses the namespaces.
	Selector ClusterResourceQuotaSelector `json:"selector"`
	// Quota limits the sum of what they use.
	Quota corev1.ResourceQuotaSpec `json:"quota"`
}

// ClusterResourceQuotaSelector chooses namespaces. It needs at least one of its fields, and a namespace must match both.
type ClusterResourceQuotaSelector struct {
	// Labels selects by a namespace's labels.
	// +optional
	LabelSelector *metav1.LabelSelector `json:"labels,omitempty"`
	// Annotations must all be on a namespace, with exactly these values.
	// +optional
	AnnotationSelector map[string]string `json:"annotations,omitempty"`
}

// Matcher returns the test for whether a namespace is selected.
func (s ClusterResourceQuotaSelector) Matcher() (func(namespace metav1.Object) bool, error) {
	byLabels, byAnnotations := labels.Everything(), labels.ValidatedSetSelector(s.AnnotationSelector)
	if s.LabelSelector != nil {
		var err error
		if byLabels, err = metav1.LabelSelectorAsSelector(s.LabelSelector); err != nil {
			return nil, err
		}
	}
	return func(namespace metav1.Object) bool {
		return byLabels.Matches(labels.Set(namespace.GetLabels())) && byAnnotations.Matches(labels.Set(namespace.GetAnnotations()))
	}, nil
}

// ClusterResourceQuotaStatus has the limits that are enforced, and what is used of them.
type ClusterResourceQuotaStatus struct {
	// Total is over all selected namespaces. Its hard limits appear once they are enforced.
	// +optional
	Total corev1.ResourceQuotaStatus `json:"total"`
	// Namespaces has each selected namespace's part of the total.
	// +optional
	// +listType=atomic
	Namespaces []ResourceQuotaStatusByNamespace `json:"namespaces,omitempty"`
}

// ResourceQuotaStatusByNamespace is one namespace's part of a total.
type ResourceQuotaStatusByNamespace struct {
	// Namespace is its name.
	Namespace string `json:"namespace"`
	// Status has what the namespace uses, and repeats the common limits.
	Status corev1.ResourceQuotaStatus `json:"status"`
}

// ClusterResourceQuotaList is a list of ClusterResourceQuotas.
type ClusterResourceQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the quotas.
	Items []ClusterResourceQuota `json:"items"`
}

// AppliedClusterResourceQuota shows a ClusterResourceQuota inside a namespace that it selects. It is read-only.
type AppliedClusterResourceQuota struct {
	metav1.TypeMeta `json:",inline"`
	// Standard object metadata.
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec has the namespaces and their common limits.
	Spec ClusterResourceQuotaSpec `json:"spec"`
	// Status has the limits that are enforced, and what is used of them.
	Status ClusterResourceQuotaStatus `json:"status,omitzero"`
}

// AppliedClusterResourceQuotaList is a list of AppliedClusterResourceQuotas.
type AppliedClusterResourceQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	metav1.ListMeta `json:"metadata,omitempty"`

	// Items are the quotas.
	Items []AppliedClusterResourceQuota `json:"items"`
}
