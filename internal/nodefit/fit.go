package nodefit

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Placement has the nodes of each pod set, in the order of the sets.
type Placement [][]Share

// Share is the pods of one set on one node.
type Share struct {
	Node  string
	Count int32
}

// Fit finds nodes for all pods at once, beside those that are bound or reserved. It takes no room.
//
// For one pod set the answer is exact. Several are placed one after another, each on the first nodes by name that
// have room. A set that then fails goes first in another attempt, so a tight packing can be missed.
func (c *Cluster) Fit(podSets []PodSet) (Placement, *Refusal) {
	c.settle()
	return c.fit(podSets, false)
}

// FitWithout is Fit for a time when some Workloads have left, with their Pods. By then the Pods that are being
// deleted are gone too, and so are the attachments of volumes that no Pod uses.
func (c *Cluster) FitWithout(podSets []PodSet, victims []types.NamespacedName) (Placement, *Refusal) {
	c.settle()
	t := trial{cluster: c}
	defer t.undo()
	gone, pods := sets.New(victims...), c.leaving.Clone()
	for key := range gone {
		w := c.workloads[key]
		if w == nil {
			continue
		}
		for name := range w.pods {
			pods.Insert(types.NamespacedName{Namespace: key.Namespace, Name: name})
		}
		for _, h := range w.holds {
			for _, n := range h.nodes {
				t.occupy(n, &h.needs, -int32(n.held[h]))
			}
		}
	}
	for key := range pods {
		t.occupy(c.nodes[c.pods[key].node], &c.pods[key].needs, -1)
	}
	freed := len(t.steps)
	t.serveHomeless(gone)
	placement, refusal := c.fit(podSets, true)
	if refusal != nil {
		if refusal.victims = gone; len(t.steps) > freed {
			refusal.room, refusal.yielded = nil, true
		}
	}
	return placement, refusal
}

// FitBeside is Fit with other pods added where FitWithout has placed them. Their victims are still there, so what it
// finds is free both now and once they run.
func (c *Cluster) FitBeside(podSets, others []PodSet, placed Placement) (Placement, *Refusal) {
	c.settle()
	t := trial{cluster: c}
	defer t.undo()
	for i := range others {
		needs := others[i].needs()
		for _, share := range placed[i] {
			t.occupy(c.nodes[share.Node], &needs, share.Count)
		}
	}
	return c.fit(podSets, false)
}

func (c *Cluster) fit(podSets []PodSet, isPatient bool) (Placement, *Refusal) {
	candidates, order := make([]*Candidate, len(podSets)), make([]int, len(podSets))
	for i := range podSets {
		candidates[i], order[i] = c.prepare(&podSets[i], isPatient), i
	}
	for attempt := 1; ; attempt++ {
		placement, refusal := c.placeInOrder(podSets, candidates, order)
		if refusal == nil {
			return placement, nil
		}
		failed := slices.Index(order, refusal.PodSet)
		if failed == 0 || refusal.Unresolvable || attempt == len(podSets) {
			if refusal.podSets = slices.Clone(podSets); failed > 0 && !refusal.Unresolvable {
				refusal.room = nil
			}
			for _, candidate := range candidates {
				refusal.reads = append(refusal.reads, candidate.volumes.reads...)
			}
			return nil, refusal
		}
		order = slices.Insert(slices.Delete(order, failed, failed+1), 0, refusal.PodSet)
	}
}

func (c *Cluster) placeInOrder(podSets []PodSet, candidates []*Candidate, order []int) (Placement, *Refusal) {
	t := trial{cluster: c}
	defer t.undo()
	placement := make(Placement, len(podSets))
	for turn, i := range order {
		var refusal *Refusal
		if placement[i], refusal = c.place(candidates[i], podSets[i].Count); refusal != nil {
			refusal.PodSet = i
			return nil, refusal
		}
		if turn < len(order)-1 {
			for _, share := range placement[i] {
				t.occupy(c.nodes[share.Node], &candidates[i].needs, share.Count)
			}
		}
	}
	return placement, nil
}

func (c *Cluster) place(candidate *Candidate, count int32) (shares []Share, _ *Refusal) {
	if count <= 0 {
		return nil, nil
	}
	refusal := &Refusal{Unresolvable: true}
	nodesByReason := map[string]int{}
	for _, n := range c.listedNodes() {
		if !candidate.considers(n) {
			continue
		}
		takes, limit := candidate.room(n, count-refusal.Placed)
		if limit.Code == Error {
			return nil, &Refusal{Unresolvable: true, Err: errors.New(joinReasons(limit.Reasons))}
		}
		if takes > 0 {
			shares = append(shares, Share{Node: n.name, Count: takes})
		}
		if refusal.Placed += takes; refusal.Placed == count {
			return shares, nil
		}
		refusal.Nodes++
		refusal.Unresolvable = refusal.Unresolvable && limit.Code == Unresolvable
		for _, reason := range limit.Reasons {
			nodesByReason[reason]++
		}
	}
	refusal.Reasons, refusal.room = rankReasons(nodesByReason), &room{shares: shares, total: int64(refusal.Placed)}
	return nil, refusal
}

// trial changes the nodes' tallies in place, and changes them back.
type trial struct {
	cluster *Cluster
	steps   []step
}

type step struct {
	node  *Node
	needs *needs
	count int32
}

func (t *trial) occupy(n *Node, pod *needs, count int32) {
	t.cluster.occupy(n, pod, count)
	t.steps = append(t.steps, step{n, pod, count})
}

func (t *trial) undo() {
	for _, s := range slices.Backward(t.steps) {
		t.cluster.occupy(s.node, s.needs, -s.count)
	}
}

// serveHomeless gives the room that the trial has freed to those who would get it first: the pods of admitted
// Workloads for which there was none.
func (t *trial) serveHomeless(gone sets.Set[types.NamespacedName]) {
	if len(t.cluster.homeless) == 0 {
		return
	}
	freed := sets.New[*Node]()
	for _, s := range t.steps {
		freed.Insert(s.node)
	}
	nodes := slices.SortedFunc(maps.Keys(freed), compareNodes)
	for _, h := range bySeniority(t.cluster.homeless) {
		if !gone.Has(h.workload.key) {
			t.cluster.prepare(&h.set, true).spread(nodes, h.missing(), func(n *Node, count int32) { t.occupy(n, &h.needs, count) })
		}
	}
}
