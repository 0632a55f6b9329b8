package v1alpha1

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultSchedulerName is the scheduler of a PlacementPolicy that names none.
const DefaultSchedulerName = "default-scheduler"

// PlacementPolicy says how to choose member clusters for some Workloads. It bears only on those that have a
// MultiKueue admission check, and chooses among the clusters of that check.
//
// +k8s:openapi-gen=true
type PlacementPolicy struct {
	metav1.TypeMeta `json:",inline"`
	// A policy is cluster-scoped.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the policy. A change to it moves no work that has been placed.
	// +optional
	Spec PlacementPolicySpec `json:"spec"`
}

// PlacementPolicyList is a list of policies.
//
// +k8s:openapi-gen=true
type PlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	// Standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	// Items are the policies.
	Items []PlacementPolicy `json:"items"`
}

// PlacementPolicySpec has the fields of Karmada's placement, under their names there.
//
// +k8s:openapi-gen=true
type PlacementPolicySpec struct {
	// SchedulerName is who writes the Placements. Sluice does if that is its --scheduler-name. It defaults to default-scheduler.
	SchedulerName string `json:"schedulerName,omitempty"`
	// WorkloadSelector picks the Workloads. An empty one picks all.
	// +optional
	WorkloadSelector WorkloadSelector `json:"workloadSelector,omitzero"`
	// Priority decides between policies that pick the same Workload. The highest wins, and then the first by name.
	Priority int32 `json:"priority,omitempty"`
	// ClusterAffinity narrows the clusters down.
	ClusterAffinity *ClusterAffinity `json:"clusterAffinity,omitempty"`
	// ClusterTolerations let the work onto clusters with matching taints.
	// +listType=atomic
	ClusterTolerations []corev1.Toleration `json:"clusterTolerations,omitempty"`
	// SpreadConstraints has at most one on clusters, and one on groups of clusters.
	// +listType=atomic
	SpreadConstraints []SpreadConstraint `json:"spreadConstraints,omitempty"`
	// ReplicaScheduling puts the work on several clusters. Without it, the work goes to the one best cluster.
	ReplicaScheduling *ReplicaScheduling `json:"replicaScheduling,omitempty"`
}

// Type is that of the Placements which follow the policy.
func (s PlacementPolicySpec) Type() PlacementType {
	if s.ReplicaScheduling == nil {
		return PlacementSingle
	}
	return cmp.Or(s.ReplicaScheduling.ReplicaSchedulingType, PlacementDivided)
}

// WorkloadSelector picks the Workloads that match all of its fields that are set.
//
// +k8s:openapi-gen=true
type WorkloadSelector struct {
	// ClusterQueues are those in which a Workload may hold its quota.
	// +listType=set
	ClusterQueues []string `json:"clusterQueues,omitempty"`
	// Namespaces are those in which it may be.
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`
	// LabelSelector is on the Workload's labels.
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
}

// ClusterAffinity picks the clusters that match all of its fields that are set.
//
// +k8s:openapi-gen=true
type ClusterAffinity struct {
	// LabelSelector is on the cluster's labels.
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	// FieldSelector is on its provider, region and zones.
	FieldSelector *FieldSelector `json:"fieldSelector,omitempty"`
	// ClusterNames are the names that it may have.
	// +listType=set
	ClusterNames []string `json:"clusterNames,omitempty"`
	// Exclude are names that it must not have.
	// +listType=set
	Exclude []string `json:"exclude,omitempty"`
}

// FieldSelector picks clusters by where they are.
//
// +k8s:openapi-gen=true
type FieldSelector struct {
	// MatchExpressions must all hold. A key is provider, region or zone, and an operator is In or NotIn.
	// +listType=atomic
	MatchExpressions []corev1.NodeSelectorRequirement `json:"matchExpressions,omitempty"`
}

// ClusterField is a property by which clusters are selected or grouped.
type ClusterField string

// With FieldCluster, each cluster is a group of its own.
const (
	FieldCluster  ClusterField = "cluster"
	FieldProvider ClusterField = "provider"
	FieldRegion   ClusterField = "region"
	FieldZone     ClusterField = "zone"
)

// SpreadConstraint bounds the number of clusters, or of groups of them, among which the work is placed.
//
// +k8s:openapi-gen=true
type SpreadConstraint struct {
	// SpreadByField is cluster, provider, region or zone. It defaults to cluster, unless SpreadByLabel is set.
	SpreadByField ClusterField `json:"spreadByField,omitempty"`
	// SpreadByLabel groups the clusters by the value of this label.
	SpreadByLabel string `json:"spreadByLabel,omitempty"`
	// MinGroups is how many there must be to choose from. It defaults to 1.
	MinGroups int32 `json:"minGroups,omitempty"`
	// MaxGroups is how many are chosen at most. Without it, all are.
	MaxGroups int32 `json:"maxGroups,omitempty"`
}

// IsOnClusters is false for a constraint on groups of clusters.
func (c SpreadConstraint) IsOnClusters() bool {
	return c.SpreadByLabel == "" && (c.SpreadByField == "" || c.SpreadByField == FieldCluster)
}

// DivisionPreference is how pods are divided.
type DivisionPreference string

const (
	// DivisionWeighted divides among all clusters, by a WeightPreference.
	DivisionWeighted DivisionPreference = "Weighted"
	// DivisionAggregated uses as few clusters as have the room.
	DivisionAggregated DivisionPreference = "Aggregated"
)

// ReplicaScheduling says how several clusters share the work.
//
// +k8s:openapi-gen=true
type ReplicaScheduling struct {
	// ReplicaSchedulingType is Duplicated or Divided. It defaults to Divided.
	ReplicaSchedulingType PlacementType `json:"replicaSchedulingType,omitempty"`
	// ReplicaDivisionPreference is Weighted or Aggregated. For Divided, it defaults to Weighted.
	ReplicaDivisionPreference DivisionPreference `json:"replicaDivisionPreference,omitempty"`
	// WeightPreference is for Weighted. Without it, all clusters weigh the same.
	WeightPreference *WeightPreference `json:"weightPreference,omitempty"`
}

// DynamicWeight is a weight that is measured.
type DynamicWeight string

// WeightAvailableReplicas weighs a cluster by how many more of the pods it has room for.
const WeightAvailableReplicas DynamicWeight = "AvailableReplicas"

// WeightPreference has one of its fields set.
//
// +k8s:openapi-gen=true
type WeightPreference struct {
	// StaticWeightList gives a cluster the highest weight that matches it. One that matches none gets no pods,
	// unless no cluster matches any. Room is not looked at.
	// +listType=atomic
	StaticWeightList []StaticWeight `json:"staticWeightList,omitempty"`
	// DynamicWeight is AvailableReplicas.
	DynamicWeight DynamicWeight `json:"dynamicWeight,omitempty"`
}

// StaticWeight is the weight of some clusters.
//
// +k8s:openapi-gen=true
type StaticWeight struct {
	// TargetCluster picks them.
	TargetCluster ClusterAffinity `json:"targetCluster"`
	// Weight is at least 1.
	Weight int32 `json:"weight"`
}
