package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MemberReady is the condition of a MemberCluster that takes new work.
const MemberReady = "Ready"

// MemberCluster describes a cluster that receives work. One that is pushed to has the name of its
// MultiKueueCluster, and does not need this object.
//
// +k8s:openapi-gen=true
type MemberCluster struct {
	metav1.TypeMeta `json:",inline"`
	// A member is cluster-scoped. Policies select on its labels.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is what an administrator says of the cluster.
	// +optional
	Spec MemberClusterSpec `json:"spec"`
	// Status is what has been seen of it.
	// +optional
	Status MemberClusterStatus `json:"status,omitzero"`
}

// MemberClusterList is a list of members.
//
// +k8s:openapi-gen=true
type MemberClusterList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	// Items are the members.
	Items []MemberCluster `json:"items"`
}

// SyncMode is who connects to whom.
type SyncMode string

const (
	// SyncPush has the manager connect to the member.
	SyncPush SyncMode = "Push"
	// SyncPull has the member's agent connect to the manager.
	SyncPull SyncMode = "Pull"
)

// MemberClusterSpec has the fields of Karmada's Cluster, under their names there.
//
// +k8s:openapi-gen=true
type MemberClusterSpec struct {
	// SyncMode is Push, the default, or Pull. It cannot be changed.
	SyncMode SyncMode `json:"syncMode,omitempty"`
	// Provider is who runs the cluster.
	Provider string `json:"provider,omitempty"`
	// Region is where it is.
	Region string `json:"region,omitempty"`
	// Zones are those that it spans.
	// +listType=set
	Zones []string `json:"zones,omitempty"`
	// Taints keep new work away whose policy does not tolerate them.
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// EstimatorAddress is HOST or HOST:PORT. Without it, the estimator is looked for under the name of its service.
	EstimatorAddress string `json:"estimatorAddress,omitempty"`
}

// MemberClusterStatus is written by the manager. For a Pull member, all but the conditions is its agent's.
//
// +k8s:openapi-gen=true
type MemberClusterStatus struct {
	// Conditions has Ready.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	MemberReport `json:",inline"`

	// LastHeartbeatTime is when an agent last reported, by its own clock. The manager only looks at whether it changes.
	LastHeartbeatTime *metav1.MicroTime `json:"lastHeartbeatTime,omitempty"`
}

// MemberReport is what a member has to offer.
//
// +k8s:openapi-gen=true
type MemberReport struct {
	// APIEnablements are the kinds of work that it serves.
	// +listType=atomic
	APIEnablements []APIEnablement `json:"apiEnablements,omitempty"`
	// ResourceSummary is its room.
	ResourceSummary *ResourceSummary `json:"resourceSummary,omitempty"`
}

// APIEnablement is the kinds that a member serves in one version of one group.
//
// +k8s:openapi-gen=true
type APIEnablement struct {
	// GroupVersion is as in an object's apiVersion.
	GroupVersion string `json:"groupVersion"`
	// Kinds are as in an object's kind.
	// +listType=set
	Kinds []string `json:"kinds"`
}

// SummarySource is what a summary adds up.
type SummarySource string

const (
	// SummaryOfNodes adds up the nodes that are ready and not cordoned.
	SummaryOfNodes SummarySource = "Nodes"
	// SummaryOfQuota adds up nominal quotas, for a member that shows no nodes.
	SummaryOfQuota SummarySource = "Quota"
)

// ResourceSummary is a member's totals. Its room is what is allocatable, less the other two.
//
// +k8s:openapi-gen=true
type ResourceSummary struct {
	// Source is Nodes or Quota.
	Source SummarySource `json:"source,omitempty"`
	// Allocatable is all that there is.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// Allocated is what running work takes.
	Allocated corev1.ResourceList `json:"allocated,omitempty"`
	// Allocating is what the pods ask for that wait for a node.
	Allocating corev1.ResourceList `json:"allocating,omitempty"`
}
