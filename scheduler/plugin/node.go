package plugin

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// NodeFilter judges one node for pods that do not exist yet. It is asked only while some flavor uses node fit.
// Its refusals are looked at again when the node loses a pod or changes by more than a heartbeat, when any object
// that it Reads changes, and after any Handle.Wake.
type NodeFilter interface {
	// FilterNode says whether the node takes count more such pods, at least one. What it refuses for one
	// count, it must refuse for any greater.
	FilterNode(pod *corev1.Pod, count int32, node Node) NodeVerdict
}

// Node is a node with the pods that are bound to it or expected there, less those of any victims.
type Node interface {
	Object() *corev1.Node
	// Requested is how much of a resource the pods take. Each also takes one of "pods".
	Requested(corev1.ResourceName) resource.Quantity
}

// NodeVerdict is a NodeFilter's answer. Its zero value says that the pods fit.
type NodeVerdict struct {
	Code Code
	// Reasons are counted by node, so they should name none: "node(s) were too hot".
	Reasons []string
}
