package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PlacementScheduled is the condition of a Placement that has a cluster for all of its work.
const PlacementScheduled = "Scheduled"

// The reasons of PlacementScheduled.
const (
	// ReasonSuccess goes with True.
	ReasonSuccess = "Success"
	// ReasonNoClusterFit is for work that no cluster may take, or too few.
	ReasonNoClusterFit = "NoClusterFit"
	// ReasonUnschedulable is for work for which the clusters that may take it lack the room.
	ReasonUnschedulable = "Unschedulable"
	// ReasonUnsupported is for work that cannot be placed in the way that its policy asks for.
	ReasonUnsupported = "Unsupported"
	// ReasonNoReservation is for a Workload that has lost its quota.
	ReasonNoReservation = "NoReservation"
)

// Placement says which clusters run the Workload of the same name, and how much of it each.
//
// +k8s:openapi-gen=true
type Placement struct {
	metav1.TypeMeta `json:",inline"`
	// The name and namespace are the Workload's.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the scheduler's decision.
	Spec PlacementSpec `json:"spec"`
	// Status is what has come of it.
	// +optional
	Status PlacementStatus `json:"status,omitzero"`
}

// PlacementList is a list of placements.
//
// +k8s:openapi-gen=true
type PlacementList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	// Items are the placements.
	Items []Placement `json:"items"`
}

// PlacementType is how clusters share a Workload.
type PlacementType string

const (
	// PlacementSingle runs all of it on one cluster.
	PlacementSingle PlacementType = "Single"
	// PlacementDuplicated runs all of it on each cluster.
	PlacementDuplicated PlacementType = "Duplicated"
	// PlacementDivided runs some of its pods on each cluster.
	PlacementDivided PlacementType = "Divided"
)

// PlacementSpec is the decision for one reservation of one Workload. For any other, it has no effect.
//
// +k8s:openapi-gen=true
type PlacementSpec struct {
	// WorkloadUID is the Workload's metadata.uid.
	WorkloadUID types.UID `json:"workloadUID"`
	// Attempt is how often the Workload had been evicted: the sum of the counts in its status.schedulingStats.
	Attempt int32 `json:"attempt,omitempty"`
	// Policy names the PlacementPolicy that was followed.
	Policy string `json:"policy,omitempty"`
	// Type is Single, Duplicated or Divided.
	Type PlacementType `json:"type"`
	// Replicas is how many pods the Workload has.
	Replicas int32 `json:"replicas"`
	// Shares are delivered to their clusters. One may be added or removed, and not changed.
	// +listType=map
	// +listMapKey=id
	Shares []Share `json:"shares,omitempty"`
	// LastShareID is the highest ID that a share has had. The server keeps it.
	LastShareID int32 `json:"lastShareID,omitempty"`
	// Evictions are the clusters that have lost a share of this Workload, and get no other for a while.
	// +listType=map
	// +listMapKey=fromCluster
	Evictions []ClusterEviction `json:"evictions,omitempty"`
	// PreviousClusters had the shares of the reservation before this one.
	// +listType=set
	PreviousClusters []string `json:"previousClusters,omitempty"`
}

// Share is one copy of a Workload on one cluster. After a failover, a cluster can have several of a Divided one.
//
// +k8s:openapi-gen=true
type Share struct {
	// ID is at least 1, and is not used twice in a Placement.
	ID int32 `json:"id"`
	// Cluster names the member.
	Cluster string `json:"cluster"`
	// Replicas is how many pods run there. A share of none does not count towards completion.
	Replicas int32 `json:"replicas"`
	// FirstReplica is where the share begins, with the pods of a Divided Workload numbered from 0.
	FirstReplica int32 `json:"firstReplica,omitempty"`
}

// The reasons of a ClusterEviction.
const (
	// EvictionClusterLost is for a cluster that was not ready for multiKueue.workerLostTimeout.
	EvictionClusterLost = "ClusterLost"
	// EvictionShareRefused is for a cluster that did not take its share.
	EvictionShareRefused = "ShareRefused"
)

// ClusterEviction records that a share was taken away from a cluster.
//
// +k8s:openapi-gen=true
type ClusterEviction struct {
	// FromCluster names the member.
	FromCluster string `json:"fromCluster"`
	// Reason is ClusterLost or ShareRefused.
	Reason string `json:"reason"`
	// Message has the details.
	Message string `json:"message,omitempty"`
	// CreationTimestamp is when it happened.
	CreationTimestamp metav1.Time `json:"creationTimestamp"`
}

// PlacementStatus has the scheduler's condition, and what the deliverer reports.
//
// +k8s:openapi-gen=true
type PlacementStatus struct {
	// Conditions has Scheduled, which says why work has no cluster.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Shares has the state of each share. One that is not listed is Pending.
	// +listType=map
	// +listMapKey=id
	Shares []ShareStatus `json:"shares,omitempty"`
}

// ShareState is how far a share has come.
type ShareState string

const (
	// SharePending waits to be delivered, or for its cluster's quota.
	SharePending ShareState = "Pending"
	// ShareAdmitted has its cluster's quota, and waits for the other shares.
	ShareAdmitted ShareState = "Admitted"
	// ShareRunning has been started.
	ShareRunning ShareState = "Running"
	// ShareSucceeded has ended well, and is not placed again.
	ShareSucceeded ShareState = "Succeeded"
	// ShareFailed has ended badly, and is not placed again.
	ShareFailed ShareState = "Failed"
	// ShareRefused was not taken by its cluster. The scheduler places it elsewhere.
	ShareRefused ShareState = "Refused"
)

// ShareStatus is what has become of one share.
//
// +k8s:openapi-gen=true
type ShareStatus struct {
	// ID is the share's.
	ID int32 `json:"id"`
	// Cluster is the share's.
	Cluster string `json:"cluster"`
	// State is Pending, Admitted, Running, Succeeded, Failed or Refused.
	State ShareState `json:"state"`
	// Message has the details.
	Message string `json:"message,omitempty"`
	// LastTransitionTime is when the state last changed.
	// +optional
	LastTransitionTime metav1.Time `json:"lastTransitionTime,omitzero"`
}
