package nodefit

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Sketch puts pods on a cluster's nodes, and on nodes that do not exist, for a caller that chooses the nodes itself.
// The cluster must get no event while one is in use, and keeps what has not been taken back.
type Sketch struct{ trial trial }

// Sketch begins one.
func (c *Cluster) Sketch() *Sketch {
	c.settle()
	return &Sketch{trial{cluster: c}}
}

// Node returns one that the cluster has been told of.
func (s *Sketch) Node(name string) *Node { return s.trial.cluster.nodes[name] }

// Imagine returns an empty node that is not among the cluster's. csi may be nil.
func (s *Sketch) Imagine(object *corev1.Node, csi *storagev1.CSINode) *Node {
	n := &Node{name: object.Name, object: object, csi: newCSINode(csi)}
	n.readStatus()
	return n
}

// Prepare readies a pod set for Room and Put. Its count is not looked at.
func (s *Sketch) Prepare(set *PodSet) *Candidate { return s.trial.cluster.prepare(set, false) }

// Room is how many pods a node takes, up to wanted. If that is fewer, reasons are those against one more.
func (s *Sketch) Room(n *Node, pods *Candidate, wanted int32) (count int32, reasons []string) {
	if !pods.considers(n) {
		return 0, nil
	}
	count, limit := pods.room(n, wanted)
	return count, limit.Reasons
}

// Put adds pods to a node, whether they fit or not.
func (s *Sketch) Put(n *Node, pods *Candidate, count int32) { s.trial.occupy(n, &pods.needs, count) }

// Mark names the present state, for TakeBack.
func (s *Sketch) Mark() int { return len(s.trial.steps) }

// TakeBack undoes each Put since a mark.
func (s *Sketch) TakeBack(mark int) {
	later := trial{cluster: s.trial.cluster, steps: s.trial.steps[mark:]}
	later.undo()
	s.trial.steps = s.trial.steps[:mark]
}
