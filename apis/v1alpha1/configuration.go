// Package v1alpha1 has the wire types of the group sluice.dev.
package v1alpha1

import kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

// APIVersion is the apiVersion of this package's kinds.
const APIVersion = "sluice.dev/v1alpha1"

// Configuration is the file that --config names. It has all the fields of Kueue's.
type Configuration struct {
	kueueconfig.Configuration `json:",inline"`

	NodeFit           NodeFit            `json:"nodeFit,omitzero"`
	ClusterAutoscaler *ClusterAutoscaler `json:"clusterAutoscaler,omitempty"`
	// JobKinds are queued besides integrations.frameworks.
	JobKinds []JobKind `json:"jobKinds,omitempty"`
}

// NodeFit is about admitting only what fits on nodes.
type NodeFit struct {
	// ByDefault turns it on for the flavors that lack NodeFitAnnotation.
	ByDefault bool `json:"byDefault"`
}
