package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The conditions of a NodeGroup. One that is false has the cause in its message.
const (
	NodeGroupCanGrow   = "CanGrow"
	NodeGroupCanShrink = "CanShrink"
)

// NodeGroup is a set of nodes that are alike, and whose number Sluice may change.
//
// +k8s:openapi-gen=true
type NodeGroup struct {
	metav1.TypeMeta `json:",inline"`
	// A group is cluster-scoped.
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says what to scale, and how far.
	Spec NodeGroupSpec `json:"spec"`
	// Status has the group's size, and all of the autoscaler's timers.
	// +optional
	Status NodeGroupStatus `json:"status,omitzero"`
}

// NodeGroupList is a list of NodeGroups.
//
// +k8s:openapi-gen=true
type NodeGroupList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	metav1.ListMeta `json:"metadata,omitzero"`

	// Items are the groups.
	Items []NodeGroup `json:"items"`
}

// NodeGroupSpec says what to scale, and how far.
//
// +k8s:openapi-gen=true
type NodeGroupSpec struct {
	// ScaleTargetRef is an object on the host that has a scale subresource, and makes one node for each replica.
	// It cannot be changed.
	ScaleTargetRef ScaleTargetRef `json:"scaleTargetRef"`
	// MinSize is the fewest nodes. A smaller group is grown to it.
	// +optional
	MinSize int32 `json:"minSize"`
	// MaxSize is the most nodes.
	MaxSize *int32 `json:"maxSize"`
	// NodeSelector is the labels that the group's nodes have, and no others do.
	NodeSelector map[string]string `json:"nodeSelector"`
	// Template describes a new node until the group has had a ready one to go by.
	Template *NodeTemplate `json:"template,omitempty"`
	// Priority is for the expander of that name, which prefers the highest.
	Priority int32 `json:"priority,omitempty"`
}

// ScaleTargetRef names an object on the host.
//
// +k8s:openapi-gen=true
type ScaleTargetRef struct {
	// APIVersion is the object's, such as cluster.x-k8s.io/v1beta2.
	APIVersion string `json:"apiVersion"`
	// Kind is the object's, such as MachineDeployment.
	Kind string `json:"kind"`
	// Namespace is the object's, if it has one.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's.
	Name string `json:"name"`
}

// NodeTemplate describes a node that does not exist yet.
//
// +k8s:openapi-gen=true
type NodeTemplate struct {
	// InstanceType is an AWS instance type. It supplies the resources and the limit of EBS volumes.
	InstanceType string `json:"instanceType,omitempty"`
	// Allocatable is the room for pods. It overrides that of the instance type, resource by resource.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// Labels are those that the node has besides the group's nodeSelector.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are those that it keeps once it is ready.
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// VolumeLimits has the node's CSI drivers by name, and how many volumes each can attach.
	VolumeLimits map[string]int32 `json:"volumeLimits,omitempty"`
}

// NodeGroupStatus has a group's size, and all of the autoscaler's timers.
//
// +k8s:openapi-gen=true
type NodeGroupStatus struct {
	// Conditions has CanGrow and CanShrink.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Message says what the group is doing, or what is wrong with it. It is absent if there is nothing to say.
	Message string `json:"message,omitempty"`

	// TargetSize is the replicas of the scale target.
	// +optional
	TargetSize int32 `json:"targetSize"`
	// ReadyNodes counts those that take pods.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`
	// ComingNodes counts those that have been asked for, and are not ready yet.
	ComingNodes int32 `json:"comingNodes,omitempty"`
	// OverdueNodes counts those that are part of the target size, and are no longer expected.
	OverdueNodes int32 `json:"overdueNodes,omitempty"`

	// ObservedNode is what the group's next node is taken to be like, in place of the template.
	ObservedNode *ObservedNode `json:"observedNode,omitempty"`

	// ScaleUp is present while nodes are coming.
	ScaleUp *NodeGroupScaleUp `json:"scaleUp,omitempty"`
	// Backoff is present from a failed scale-up until that is forgotten.
	Backoff *NodeGroupBackoff `json:"backoff,omitempty"`
	// LastResize is stored before the scale target is written.
	LastResize *NodeGroupResize `json:"lastResize,omitempty"`
	// LastScaleUpTime is when the group was last grown. For a while after it, no group is shrunk.
	LastScaleUpTime *metav1.MicroTime `json:"lastScaleUpTime,omitempty"`
	// LastScaleDownFailureTime is when a removal last failed. For a while after it, no group is shrunk.
	LastScaleDownFailureTime *metav1.MicroTime `json:"lastScaleDownFailureTime,omitempty"`

	// UnneededNodes are removed if they stay so for long enough.
	// +listType=atomic
	UnneededNodes []UnneededNode `json:"unneededNodes,omitempty"`
	// KeptNodes are the first 20 of those that stay although little of them is used.
	// +listType=atomic
	KeptNodes []KeptNode `json:"keptNodes,omitempty"`
	// Removals are under way.
	// +listType=atomic
	Removals []NodeRemoval `json:"removals,omitempty"`
}

// ObservedNode is the newest node that a group has had ready. It is remembered after the node has gone.
//
// +k8s:openapi-gen=true
type ObservedNode struct {
	// Name is the node's.
	Name string `json:"name"`
	// CreationTime is the node's.
	CreationTime metav1.Time `json:"creationTime"`
	// Basis stands for the group's spec and the target's annotations. When those change, the node is forgotten.
	Basis string `json:"basis"`
	// Capacity is the node's.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Template has the rest.
	Template NodeTemplate `json:"template"`
}

// NodeGroupScaleUp is the wait for nodes.
//
// +k8s:openapi-gen=true
type NodeGroupScaleUp struct {
	// FromSize is the target size before Sluice raised it.
	FromSize int32 `json:"fromSize"`
	// StartTime is when the wait began.
	StartTime metav1.MicroTime `json:"startTime"`
	// Deadline is when the nodes that are still missing are given up.
	Deadline metav1.MicroTime `json:"deadline"`
	// Requests are the ProvisioningRequests that wait for these nodes.
	// +listType=atomic
	Requests []types.UID `json:"requests,omitempty"`
}

// NodeGroupBackoff keeps a group from growing after a failure.
//
// +k8s:openapi-gen=true
type NodeGroupBackoff struct {
	// Failures counts the scale-ups that have failed. Each doubles the wait.
	Failures int32 `json:"failures"`
	// LastFailureTime is that of the latest.
	LastFailureTime metav1.MicroTime `json:"lastFailureTime"`
	// Until is when the group may grow again.
	Until metav1.MicroTime `json:"until"`
	// Message says what went wrong.
	Message string `json:"message"`
	// Requests are the ProvisioningRequests that waited in vain. Each fails, unless another group can grow for it.
	// +listType=atomic
	Requests []types.UID `json:"requests,omitempty"`
}

// NodeGroupResize is one attempt to change the target size.
//
// +k8s:openapi-gen=true
type NodeGroupResize struct {
	// From is the size before.
	From int32 `json:"from"`
	// To is the size after.
	To int32 `json:"to"`
	// Time is that of the decision.
	Time metav1.MicroTime `json:"time"`
}

// UnneededNode is one that the cluster could do without.
//
// +k8s:openapi-gen=true
type UnneededNode struct {
	// Name is the node's.
	Name string `json:"name"`
	// Since is when it was last needed.
	Since metav1.MicroTime `json:"since"`
}

// KeptNode is one that cannot be removed.
//
// +k8s:openapi-gen=true
type KeptNode struct {
	// Name is the node's.
	Name string `json:"name"`
	// Reason says why.
	Reason string `json:"reason"`
}

// RemovalPhase is how far the removal of a node has come.
type RemovalPhase string

const (
	// RemovalDraining is for a node that is tainted, and whose pods are evicted.
	RemovalDraining RemovalPhase = "Draining"
	// RemovalDrained is for one whose Machine is marked as the next to go.
	RemovalDrained RemovalPhase = "Drained"
	// RemovalDeleting is for one that is no longer part of the target size.
	RemovalDeleting RemovalPhase = "Deleting"
)

// NodeRemoval is a machine on its way out.
//
// +k8s:openapi-gen=true
type NodeRemoval struct {
	// Machine is the name of the Cluster API Machine.
	Machine string `json:"machine"`
	// Node is absent for a machine that never joined.
	Node string `json:"node,omitempty"`
	// Phase is Draining, Drained or Deleting.
	Phase RemovalPhase `json:"phase"`
	// StartTime is when the removal was decided.
	StartTime metav1.MicroTime `json:"startTime"`
	// LastEvictionTime is when the node's pods were last asked to leave.
	LastEvictionTime *metav1.MicroTime `json:"lastEvictionTime,omitempty"`
}
