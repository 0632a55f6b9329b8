package plan

import (
	"cmp"
	"math"
	"slices"

	"sluice.dev/sluice/internal/nodefit"
)

// board is the room on real and imagined nodes, as a plan gives it away.
type board struct {
	sketch *nodefit.Sketch
	kinds  map[shape]*kind
	// daemons is the pods of the DaemonSets, in the order of the state's.
	daemons []*kind
	// shares is all that has been put, in order. An index into it is a mark of the sketch too.
	shares []share
}

// kind is a shape, ready to be placed.
type kind struct {
	identity
	shape     shape
	size      size
	candidate *nodefit.Candidate
	// isChoosy says that it asks for certain nodes.
	isChoosy bool
}

type share struct {
	node  *node
	kind  *kind
	count int32
}

// batch is pods of one kind that have no node yet.
type batch struct {
	*kind
	count int32
}

func (p *planner) setUpBoard() {
	cluster := nodefit.New(p.Plugins)
	for _, object := range p.state.Storage {
		cluster.Set(object)
	}
	for _, n := range p.nodes {
		cluster.Set(p.marked(n))
		n.free = sizeOf(n.object.Status.Allocatable)
		for _, pod := range n.pods {
			cluster.SetPod(pod.bound)
			n.admit(&pod.identity, pod.size, 1)
		}
	}
	p.board = &board{sketch: cluster.Sketch(), kinds: map[shape]*kind{}}
	daemonSets := slices.SortedFunc(slices.Values(p.state.DaemonSets), func(a, b *DaemonSet) int { return cmp.Compare(a.uid, b.uid) })
	for _, set := range daemonSets {
		p.daemons = append(p.daemons, p.kindOf(set.shape))
	}
	for _, n := range p.nodes {
		if n.fit = p.sketch.Node(n.object.Name); n.stage != ready || n.removal() != nil {
			continue
		}
		p.open = append(p.open, n)
		// A node that has just come has not got its daemons yet.
		for i, set := range daemonSets {
			if !slices.ContainsFunc(n.pods, func(pod *Pod) bool { return pod.owner == set.uid }) {
				p.place(batch{p.daemons[i], 1}, n)
			}
		}
	}
	for _, g := range p.groups {
		if g.template == nil {
			continue
		}
		g.blank = p.imagine(g)
		for range min(g.Status.ComingNodes, *g.Spec.MaxSize) {
			g.coming = append(g.coming, p.imagine(g))
		}
	}
}

func (b *board) kindOf(s shape) *kind {
	if b.kinds[s] == nil {
		pod, requests := s.decode()
		b.kinds[s] = &kind{
			identity: identityOf(pod), shape: s, size: sizeOf(requests), candidate: b.sketch.Prepare(&nodefit.PodSet{Pod: pod, Requests: requests}),
			isChoosy: len(pod.Spec.NodeSelector) > 0 || pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil,
		}
	}
	return b.kinds[s]
}

// imagine returns a new node of a group, with the pods that every such node runs.
func (b *board) imagine(g *group) *node {
	t := g.template
	n := &node{object: t.object, stage: imagined, group: g, fit: b.sketch.Imagine(t.object, t.csi), free: sizeOf(t.object.Status.Allocatable)}
	for _, pod := range t.static {
		b.put(n, b.kindOf(pod.shape), 1)
	}
	for _, daemon := range b.daemons {
		b.place(batch{daemon, 1}, n)
	}
	return n
}

func (n *node) admit(id *identity, s size, count int32) {
	n.free, n.neighbours = n.free.plus(s, -count), append(n.neighbours, id)
	n.averse += min(len(id.aversions), 1)
}

// room is how many pods a node takes, up to wanted. If that is none, reasons says why.
func (b *board) room(n *node, k *kind, wanted int32) (count int32, reasons []string) {
	if len(k.aversions) > 0 || n.averse > 0 {
		if slices.ContainsFunc(n.neighbours, func(other *identity) bool { return k.shuns(other) || other.shuns(&k.identity) }) {
			return 0, []string{"node(s) didn't match pod anti-affinity rules"}
		}
		if k.shuns(&k.identity) {
			wanted = 1
		}
	}
	return b.sketch.Room(n.fit, k.candidate, wanted)
}

func (b *board) put(n *node, k *kind, count int32) {
	b.sketch.Put(n.fit, k.candidate, count)
	n.admit(&k.identity, k.size, count)
	b.shares = append(b.shares, share{n, k, count})
}

// place puts pods on the first nodes that have room, and returns how many found none.
func (b *board) place(pods batch, nodes ...*node) (left int32) {
	left = pods.count
	for _, n := range nodes {
		if left == 0 {
			break
		}
		// Most nodes are full, and this is a hundred times quicker than asking node fit.
		if pods.size.exceeds(n.free) || n.isUnneeded {
			continue
		}
		if count, _ := b.room(n, pods.kind, left); count > 0 {
			b.put(n, pods.kind, count)
			left -= count
		}
	}
	return left
}

// placeAll returns the batches of the pods that found no node.
func (b *board) placeAll(batches []batch, nodes []*node) (left []batch) {
	for _, pods := range batches {
		if pods.count = b.place(pods, nodes...); pods.count > 0 {
			left = append(left, pods)
		}
	}
	return left
}

func (b *board) mark() int { return b.sketch.Mark() }

// takeBack undoes all that was put since a mark.
func (b *board) takeBack(mark int) {
	for _, s := range slices.Backward(b.shares[mark:]) {
		s.node.free, s.node.neighbours = s.node.free.plus(s.kind.size, s.count), s.node.neighbours[:len(s.node.neighbours)-1]
		s.node.averse -= min(len(s.kind.aversions), 1)
	}
	b.shares = b.shares[:mark]
	b.sketch.TakeBack(mark)
}

// book keeps the nodes that have got pods since a mark.
func (b *board) book(mark int, who string) {
	for _, s := range b.shares[mark:] {
		s.node.bookedFor = cmp.Or(s.node.bookedFor, who)
	}
}

// batchesOf groups Pods by kind, in the order for packing.
func (b *board) batchesOf(pods []*Pod) (batches []batch) {
	for _, pod := range pods {
		batches = append(batches, batch{b.kindOf(pod.shape), 1})
	}
	return packingOrder(batches)
}

// packingOrder joins batches of one kind, and puts first those that have the fewest places to go. It is the same
// in every plan, so pods find the room again that was ordered for them.
func packingOrder(batches []batch) (ordered []batch) {
	index := map[*kind]int{}
	for _, pods := range batches {
		if i, has := index[pods.kind]; has {
			ordered[i].count += min(pods.count, math.MaxInt32-ordered[i].count)
		} else if pods.count > 0 {
			index[pods.kind], ordered = len(ordered), append(ordered, pods)
		}
	}
	slices.SortFunc(ordered, func(a, b batch) int {
		return cmp.Or(
			cmp.Compare(b.size.gpus, a.size.gpus), trueFirst(a.isChoosy, b.isChoosy), cmp.Compare(b.size.cpu, a.size.cpu), cmp.Compare(b.size.memory, a.size.memory),
			cmp.Compare(a.shape.encoded.Value(), b.shape.encoded.Value()),
		)
	})
	return ordered
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func countOf(batches []batch) (pods int64) {
	for _, b := range batches {
		pods += int64(b.count)
	}
	return pods
}
