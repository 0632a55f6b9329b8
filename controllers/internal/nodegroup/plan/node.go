package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sluice.dev/sluice/internal/nodefit"
)

// stage is where a node is in its life.
type stage uint8

const (
	ready stage = iota
	// imagined stands in for a node that is coming, or might be.
	imagined
	// starting has registered, and cannot take its pods yet. It counts as coming.
	starting
	unready
	// leaving is no longer part of its group's size.
	leaving
)

type node struct {
	object *corev1.Node
	csi    *storagev1.CSINode
	stage  stage
	// group and machine may be nil. pods is those that are bound, by name.
	group   *group
	machine *Machine
	pods    []*Pod

	// These belong to the board. neighbours has the bound pods and those that were put there, and averse counts
	// those of them that have aversions.
	fit        *nodefit.Node
	free       size
	neighbours []*identity
	averse     int

	// bookedFor names the first who counts on room here.
	bookedFor string
	// isUnneeded says that the plan has found other nodes for all of its pods.
	isUnneeded bool
}

func (p *planner) readNodes() {
	byName := make(map[string]*node, len(p.state.Nodes))
	for _, object := range p.state.Nodes {
		byName[object.Name] = &node{object: object}
		p.nodes = append(p.nodes, byName[object.Name])
	}
	slices.SortFunc(p.nodes, func(a, b *node) int {
		return cmp.Or(a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time), cmp.Compare(a.object.Name, b.object.Name))
	})
	for _, object := range p.state.Storage {
		if csi, ok := object.(*storagev1.CSINode); ok && byName[csi.Name] != nil {
			byName[csi.Name].csi = csi
		}
	}
	for _, pod := range p.state.Pods {
		if n := byName[pod.Node]; n != nil && pod.bound != nil {
			n.pods = append(n.pods, pod)
		}
	}
	p.linkMachines(byName)
	for _, n := range p.nodes {
		slices.SortFunc(n.pods, comparePods)
		if n.group = p.groupOf(n); n.group != nil {
			n.group.nodes = append(n.group.nodes, n)
		}
		n.stage = p.stageOf(n)
	}
	for _, g := range p.groups {
		p.learn(g)
	}
}

func (p *planner) linkMachines(byName map[string]*node) {
	byProvider := map[string]*node{}
	for _, n := range p.nodes {
		if id := n.object.Spec.ProviderID; id != "" {
			byProvider[id] = n
		}
	}
	for _, g := range p.groups {
		for _, m := range g.machines {
			if n := cmp.Or(byProvider[m.ProviderID], byName[m.Node]); n != nil {
				n.machine, g.nodeOf[m] = m, n
			}
		}
	}
}

// groupOf settles an overlap of selectors by the node's Machine, and else for the more specific one.
func (p *planner) groupOf(n *node) (found *group) {
	for _, g := range p.groups {
		switch {
		case g.isDuplicate, !labels.ValidatedSetSelector(g.Spec.NodeSelector).Matches(labels.Set(n.object.Labels)):
		case g.nodeOf[n.machine] == n:
			return g
		case n.machine == nil && (found == nil || len(g.Spec.NodeSelector) > len(found.Spec.NodeSelector)):
			found = g
		}
	}
	return found
}

func (p *planner) stageOf(n *node) stage {
	isReady := slices.ContainsFunc(n.object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	isComplete := isReady && !slices.ContainsFunc(n.object.Spec.Taints, isStartupTaint) && len(n.lacking()) == 0
	switch {
	case n.object.DeletionTimestamp != nil, n.machine != nil && n.machine.IsDeleting:
		return leaving
	case isComplete:
		return ready
	case n.group != nil && !p.isGrown(n):
		return starting
	case isReady:
		return ready
	}
	return unready
}

// isStartupTaint is for those that a new node loses without anybody's doing.
func isStartupTaint(taint corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "node.cluster.x-k8s.io/uninitialized":
		return true
	}
	return strings.HasPrefix(taint.Key, "startup-taint.cluster-autoscaler.kubernetes.io/") || strings.HasSuffix(taint.Key, "/agent-not-ready")
}

// occupants is the Pods that must be gone before the node is.
func (p *planner) occupants(n *node) (pods []*Pod) {
	for _, pod := range n.pods {
		if pod.occupies(p.clock) {
			pods = append(pods, pod)
		}
	}
	return pods
}
