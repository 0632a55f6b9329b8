package nodefit

import (
	"maps"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/amount"
)

// Node is a node and the tallies of its pods: those that are bound, and those that are expected there.
type Node struct {
	name   string
	object *corev1.Node
	// ready is the status of the Ready condition, or empty.
	ready corev1.ConditionStatus
	csi   *csiNode

	residents   int64
	attachments int
	resources   []nodeResource
	ports       map[hostPort]int64
	slots       slots
	pods        []*Pod
	// held is how many of the residents each hold stands in for.
	held map[*hold]int64
}

// resourceName is interned: 100,000 Pods share a few, and they compare as pointers.
type resourceName = unique.Handle[corev1.ResourceName]

type nodeResource struct {
	name                   resourceName
	allocatable, requested amount.Amount
}

// Object is the Node as last set. It must not be changed.
func (n *Node) Object() *corev1.Node { return n.object }

// Requested is how much of a resource the node's pods take. Each also takes one of "pods".
func (n *Node) Requested(name corev1.ResourceName) resource.Quantity {
	return n.resource(unique.Make(name)).requested.Quantity(name)
}

func compareNodes(a, b *Node) int { return strings.Compare(a.name, b.name) }

func (n *Node) resource(name resourceName) nodeResource {
	for i := range n.resources {
		if n.resources[i].name == name {
			return n.resources[i]
		}
	}
	return nodeResource{}
}

func (n *Node) editResource(name resourceName) *nodeResource {
	i := slices.IndexFunc(n.resources, func(r nodeResource) bool { return r.name == name })
	if i < 0 {
		i, n.resources = len(n.resources), append(n.resources, nodeResource{name: name})
	}
	return &n.resources[i]
}

func (n *Node) addRequest(request request, count int32) {
	if r := n.editResource(request.name); count < 0 {
		r.requested = r.requested.Minus(amount.Product(request.units, -count))
	} else {
		r.requested = r.requested.Plus(amount.Product(request.units, count))
	}
}

func (n *Node) hasLabels(wanted []label) bool {
	for _, label := range wanted {
		if value, has := n.object.Labels[label.key]; !has || value != label.value {
			return false
		}
	}
	return true
}

type label struct{ key, value string }

// labelsOf makes a list, which is quicker to go through for each node.
func labelsOf(selector map[string]string) (labels []label) {
	for key, value := range selector {
		labels = append(labels, label{key, value})
	}
	return labels
}

func (c *Cluster) setNode(name string, object *corev1.Node) {
	n := c.node(name)
	before := n.object
	n.object = object
	if (before == nil) != (object == nil) {
		c.listed = nil
	} else if object != nil && isHeartbeat(before, object) {
		return
	}
	n.ready = ""
	for i := range n.resources {
		n.resources[i].allocatable = amount.Amount{}
	}
	c.crowd(n)
	if object == nil {
		c.forgetIfUnused(n)
		return
	}
	n.readStatus()
	c.loosen(n)
}

func (n *Node) readStatus() {
	for _, offer := range requestsOf(n.object.Status.Allocatable) {
		n.editResource(offer.name).allocatable = amount.Of(offer.units)
	}
	for _, condition := range n.object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			n.ready = condition.Status
		}
	}
}

// isHeartbeat reports whether an update leaves alone all that a verdict may rest on.
func isHeartbeat(old, updated *corev1.Node) bool {
	sameState := func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status }
	sameTaint := func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }
	return old.Spec.Unschedulable == updated.Spec.Unschedulable &&
		maps.Equal(old.Labels, updated.Labels) &&
		maps.Equal(old.Annotations, updated.Annotations) &&
		slices.EqualFunc(old.Spec.Taints, updated.Spec.Taints, sameTaint) &&
		slices.EqualFunc(old.Status.Conditions, updated.Status.Conditions, sameState) &&
		equality.Semantic.DeepEqual(old.Status.Allocatable, updated.Status.Allocatable)
}
