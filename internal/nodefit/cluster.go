// Package nodefit decides whether sets of pods fit on a cluster's nodes, and where.
//
// A Cluster is told of Nodes, bound Pods, storage objects and the reservations of admitted Workloads. Each event
// changes the tallies of the nodes that it concerns, and a question reads only those tallies. The package has no
// client, clock or goroutine, and the same events give the same answers.
package nodefit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Cluster is the nodes and what takes their room. It belongs to one goroutine, for questions too. It keeps the
// objects that it is given, and changes none.
type Cluster struct {
	plugins []Plugin

	// nodes also has those that only a Pod, a CSINode or a VolumeAttachment has named so far.
	nodes map[string]*Node
	// listed is the nodes with an object, by name. It is nil after one has come or gone.
	listed []*Node

	pods    map[types.NamespacedName]*Pod
	leaving sets.Set[types.NamespacedName]
	storage storage

	workloads map[types.NamespacedName]*workload
	// adopters leads from a name that Pods go by to the Workload that has adopted them.
	adopters  map[types.NamespacedName]types.NamespacedName
	holdsMade int
	// displaced is the holds with pods that have yet to look for a node, and homeless those that have looked in vain.
	displaced, homeless sets.Set[*hold]
	// crowded is the nodes that may no longer suit what is held on them.
	crowded sets.Set[*Node]

	// unsettled is what the homeless holds have not yet seen, and untaken what the caller has not.
	unsettled, untaken Changes
}

// New returns an empty cluster. Its plugins are asked in order, and the first to refuse a node gives the reason.
func New(plugins []Plugin) *Cluster {
	return &Cluster{
		plugins:   plugins,
		nodes:     map[string]*Node{},
		pods:      map[types.NamespacedName]*Pod{},
		leaving:   sets.New[types.NamespacedName](),
		storage:   newStorage(),
		workloads: map[types.NamespacedName]*workload{},
		adopters:  map[types.NamespacedName]types.NamespacedName{},
		displaced: sets.New[*hold](),
		homeless:  sets.New[*hold](),
		crowded:   sets.New[*Node](),
	}
}

// Set adds or replaces a Node or a storage object, in any order. Other kinds are ignored; Pods have SetPod.
func (c *Cluster) Set(object metav1.Object) { c.apply(object, true) }

// Delete undoes Set.
func (c *Cluster) Delete(object metav1.Object) { c.apply(object, false) }

func (c *Cluster) apply(object metav1.Object, exists bool) {
	name := object.GetName()
	switch object := object.(type) {
	case *corev1.Node:
		c.setNode(name, nilUnless(exists, object))
	case *storagev1.CSINode:
		c.setCSINode(name, nilUnless(exists, object))
	case *storagev1.CSIDriver:
		c.setCSIDriver(name, exists)
	case *storagev1.VolumeAttachment:
		c.setAttachment(name, nilUnless(exists, object))
	case *storagev1.StorageClass:
		c.setClass(name, nilUnless(exists, object))
	case *corev1.PersistentVolume:
		c.setVolume(name, nilUnless(exists, object))
	case *corev1.PersistentVolumeClaim:
		c.setClaim(claimKey(object.Namespace, name), nilUnless(exists, object))
	}
}

func nilUnless[T any](exists bool, object *T) *T {
	if !exists {
		return nil
	}
	return object
}

// Trim drops, in place, the bulk that no plugin is promised. It suits an informer's transform.
func Trim(object metav1.Object) {
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	if node, isNode := object.(*corev1.Node); isNode {
		node.Status.Images, node.Status.VolumesInUse, node.Status.VolumesAttached = nil, nil, nil
	}
}

// node returns the record of a name, which it makes if there is none.
func (c *Cluster) node(name string) *Node {
	if c.nodes[name] == nil {
		c.nodes[name] = &Node{name: name}
	}
	return c.nodes[name]
}

// forgetIfUnused drops the record of a node that nothing names any more.
func (c *Cluster) forgetIfUnused(n *Node) {
	if n.object == nil && n.csi == nil && n.residents == 0 && n.attachments == 0 {
		delete(c.nodes, n.name)
	}
}

func (c *Cluster) listedNodes() []*Node {
	if c.listed == nil {
		c.listed = make([]*Node, 0, len(c.nodes))
		for _, n := range c.nodes {
			if n.object != nil {
				c.listed = append(c.listed, n)
			}
		}
		slices.SortFunc(c.listed, compareNodes)
	}
	return c.listed
}

// occupy adds count pods to a node's tallies, or takes them off if count is negative. Each undoes the other exactly.
func (c *Cluster) occupy(n *Node, pod *needs, count int32) {
	n.residents += int64(count)
	for _, request := range pod.requests {
		n.addRequest(request, count)
	}
	for _, port := range pod.ports {
		n.ports = addTo(n.ports, port, int64(count))
	}
	for _, disk := range pod.inline {
		n.slots.add(disk, use{pods: int64(count)})
	}
	for _, key := range pod.sources {
		c.storage.mount(n, key, use{pods: int64(count)})
	}
}

// addTo changes one count of a map that holds no zeros, and may be nil.
func addTo[K comparable](counts map[K]int64, key K, delta int64) map[K]int64 {
	if counts == nil {
		counts = map[K]int64{}
	}
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
	return counts
}
