package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// option is what one group would do for the pods that have no node.
type option struct {
	group *group
	pods  int64
	nodes int
	// waste is the unused part of the new nodes' CPU, plus that of their memory.
	waste float64
}

// grow adds nodes to some of the groups until all pods have one or no group helps, and returns the pods that are left.
// With together, a group that takes them all goes before any that the expanders would prefer.
func (p *planner) grow(batches []batch, groups []*group, together bool) (left []batch) {
	for len(batches) > 0 {
		groups = slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !p.mayGrow(g) })
		var options, whole []option
		for _, g := range groups {
			if o := p.weigh(g, batches); o.pods == countOf(batches) {
				options, whole = append(options, o), append(whole, o)
			} else if o.pods > 0 {
				options = append(options, o)
			}
		}
		if len(options) == 0 {
			break
		}
		if together && len(whole) > 0 {
			options = whole
		}
		// One that takes none of these pods takes none of those that will be left.
		groups = groups[:0]
		for _, o := range options {
			groups = append(groups, o.group)
		}
		batches, _ = p.pack(batches, p.withSimilar(p.choose(options).group, groups, batches))
	}
	return batches
}

func (p *planner) mayGrow(g *group) bool {
	return g.template != nil && g.plan.Resize == nil && p.growthObstacle(g).reason == ""
}

// suits reports whether a new node of a group would take a pod.
func (p *planner) suits(g *group, k *kind) bool {
	if k.size.exceeds(g.blank.free) {
		return false
	}
	count, _ := p.room(g.blank, k, 1)
	return count > 0
}

func (p *planner) weigh(g *group, batches []batch) option {
	defer p.undoer()()
	left, added := p.pack(batches, []*group{g})
	var unused size
	for _, n := range added {
		unused = unused.plus(n.free, 1).plus(g.blank.free, -1)
	}
	capacity := size{}.plus(sizeOf(g.template.object.Status.Capacity), int32(len(added)))
	unused = unused.plus(capacity, 1)
	return option{g, countOf(batches) - countOf(left), len(added), ratio(unused.cpu, capacity.cpu) + ratio(unused.memory, capacity.memory)}
}

func ratio(part, whole int64) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

// pack puts each pod that suits the first group on the first added node with room. It adds each node to the smallest
// of the groups.
func (p *planner) pack(batches []batch, groups []*group) (left []batch, added []*node) {
	for _, pods := range batches {
		if p.suits(groups[0], pods.kind) {
			pods.count = p.place(pods, added...)
			for g := smallest(groups); pods.count > 0 && g != nil; g = smallest(groups) {
				n := p.imagine(g)
				added, g.coming, g.added = append(added, n), append(g.coming, n), g.added+1
				pods.count = p.place(pods, n)
			}
		}
		if pods.count > 0 {
			left = append(left, pods)
		}
	}
	return left, added
}

// smallest is nil if all are at their maximum.
func smallest(groups []*group) (found *group) {
	for _, g := range groups {
		if g.size() < *g.Spec.MaxSize && (found == nil || g.size() < found.size()) {
			found = g
		}
	}
	return found
}

// undoer returns a function that takes back the pods that are put, and the nodes that are added, from now on.
func (p *planner) undoer() func() {
	mark, before := p.mark(), p.addedSoFar()
	return func() {
		p.takeBack(mark)
		for i, g := range p.groups {
			g.coming, g.added = g.coming[:len(g.coming)-int(g.added-before[i])], before[i]
		}
	}
}

// addedSoFar is in the order of the groups.
func (p *planner) addedSoFar() []int32 {
	added := make([]int32, len(p.groups))
	for i, g := range p.groups {
		added[i] = g.added
	}
	return added
}

// comingNodes has those of the preferred groups first.
func (p *planner) comingNodes(isPreferred func(*group) bool) []*node {
	var first, rest []*node
	for _, g := range p.groups {
		if isPreferred(g) {
			first = append(first, g.coming...)
		} else {
			rest = append(rest, g.coming...)
		}
	}
	return append(first, rest...)
}

// whyNot says why no group grows for a pod. Groups whose nodes would not take it are named only if all are such.
func (p *planner) whyNot(k *kind) string {
	var held, unsuitable []string
	for _, g := range p.groups {
		switch o := p.growthObstacle(g); {
		case g.template == nil:
			unsuitable = append(unsuitable, fmt.Sprintf("group %s cannot grow, as %s", g.Name, cmp.Or(g.Target.Fault, g.noTemplate)))
		case !p.suits(g, k):
			_, reasons := p.room(g.blank, k, 1)
			unsuitable = append(unsuitable, fmt.Sprintf("a new node of group %s would not take the pod: %s", g.Name, strings.Join(reasons, ", ")))
		case o.reason == "" || o.reason == "AtMaximum":
			g.isWanted, held = true, append(held, fmt.Sprintf("group %s would exceed its maximum of %s", g.Name, nodesText(*g.Spec.MaxSize)))
		default:
			held = append(held, fmt.Sprintf("group %s cannot grow, as %s", g.Name, o.message))
		}
	}
	if len(held) == 0 {
		held = unsuitable
	}
	return cmp.Or(listText(held, "; "), "there is no NodeGroup")
}
