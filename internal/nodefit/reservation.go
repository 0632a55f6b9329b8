package nodefit

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// workload is the bound Pods and the reservation of one Workload. Either can outlive the other.
type workload struct {
	key  types.NamespacedName
	pods sets.Set[string]
	// former is the pods that are left from an earlier admission. bound counts the others by the name of their set.
	former sets.Set[string]
	bound  map[string]int64
	holds  []*hold
	// adopted is the other name that its Pods may go by.
	adopted string
}

// hold stands in for the pods of an admitted pod set that are not bound yet. Where they will go is a guess, which
// settle corrects as Pods bind and nodes change.
type hold struct {
	workload *workload
	set      PodSet
	needs    needs
	// seniority orders the holds that compete for room.
	seniority int

	// nodes is by name, and has placed pods in all. Each node knows its own number.
	nodes  []*Node
	placed int32
	// preferred is where the missing pods were last, or were meant to go.
	preferred []Share
	// reads is the storage objects on which the last search for the missing pods rested.
	reads []storageKey
}

// missing is how many pods are neither bound nor placed. It is negative if too many are placed.
func (h *hold) missing() int32 {
	bound := int64(len(h.workload.pods) - len(h.workload.former))
	if len(h.workload.holds) > 1 {
		bound = h.workload.bound[h.set.Name]
	}
	return int32(max(int64(h.set.Count)-bound, 0)) - h.placed
}

// Reserve keeps room for those of an admitted Workload's pods that are not bound, now or later. It replaces the
// Workload's earlier reservation. The placement is Fit's, or nil to leave the pods where they are or find them nodes.
// Pods for which there is no room get the first that comes free.
func (c *Cluster) Reserve(key types.NamespacedName, podSets []PodSet, placement Placement) {
	w := c.workload(key)
	before := w.holds
	for _, h := range before {
		for len(h.nodes) > 0 {
			c.unplace(h, h.nodes[len(h.nodes)-1])
		}
		c.noteIfHomeless(h)
		c.displaced.Delete(h)
		c.homeless.Delete(h)
	}
	if w.holds = nil; placement != nil {
		c.dismissLeaving(w)
	}
	for i, set := range podSets {
		c.holdsMade++
		h := &hold{workload: w, set: set, needs: set.needs(), seniority: c.holdsMade}
		if placement != nil {
			h.preferred = slices.Clone(placement[i])
		} else if i < len(before) && before[i].needs.equal(&h.needs) {
			h.preferred, before[i].preferred = before[i].preferred, nil
		}
		w.holds = append(w.holds, h)
		c.displaced.Insert(h)
	}
	for _, h := range before {
		for _, share := range h.preferred {
			if n := c.nodes[share.Node]; n != nil {
				c.loosen(n)
			}
		}
	}
	if len(podSets) == 0 {
		c.disown(w)
	}
	c.forgetIfIdle(w)
}

// dismissLeaving keeps the Pods of an eviction from passing for those of the next admission, which need room of their own.
func (c *Cluster) dismissLeaving(w *workload) {
	for _, pod := range c.podsOf(w) {
		if c.leaving.Has(pod.NamespacedName) && !w.former.Has(pod.Name) {
			if w.former == nil {
				w.former = sets.New[string]()
			}
			w.former.Insert(pod.Name)
			w.bound = addTo(w.bound, pod.PodSet, -1)
		}
	}
}

// Adopt has the Pods that go by another name count as a Workload's own, until Release or the next Adopt. It adopts
// none if the name is empty, or another Workload has adopted them.
func (c *Cluster) Adopt(key types.NamespacedName, name string) {
	if w := c.workloads[key]; w != nil && w.adopted == name {
		return
	} else if w != nil {
		c.disown(w)
		c.forgetIfIdle(w)
	}
	other := types.NamespacedName{Namespace: key.Namespace, Name: name}
	if _, isTaken := c.adopters[other]; name != "" && !isTaken {
		c.workload(key).adopted = name
		c.regroup(c.podsOf(c.workloads[other]), func() { c.adopters[other] = key })
	}
}

func (c *Cluster) disown(w *workload) {
	if w.adopted == "" {
		return
	}
	pods := slices.DeleteFunc(c.podsOf(w), func(pod *Pod) bool { return pod.Workload != w.adopted })
	c.regroup(pods, func() { delete(c.adopters, types.NamespacedName{Namespace: w.key.Namespace, Name: w.adopted}) })
	w.adopted = ""
}

// regroup moves Pods to the Workload that they belong to after a change.
func (c *Cluster) regroup(pods []*Pod, change func()) {
	for _, pod := range pods {
		c.part(pod)
	}
	change()
	for _, pod := range pods {
		c.join(pod, c.nodes[pod.node])
		// It may now be a victim's.
		c.untaken.addNode(c.nodes[pod.node], roomLater)
	}
}

// podsOf is by name. It takes nil for a Workload that nothing is known of.
func (c *Cluster) podsOf(w *workload) (pods []*Pod) {
	if w == nil {
		return nil
	}
	for _, name := range sets.List(w.pods) {
		pods = append(pods, c.pods[types.NamespacedName{Namespace: w.key.Namespace, Name: name}])
	}
	return pods
}

func (c *Cluster) workloadOf(pod *Pod) types.NamespacedName {
	key := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Workload}
	return cmp.Or(c.adopters[key], key)
}

// Release ends a reservation, if there is one. The Workload's bound Pods count until they are deleted.
func (c *Cluster) Release(key types.NamespacedName) {
	if c.workloads[key] != nil {
		c.Reserve(key, nil, nil)
	}
}

func (c *Cluster) workload(key types.NamespacedName) *workload {
	if c.workloads[key] == nil {
		c.workloads[key] = &workload{key: key, pods: sets.New[string]()}
	}
	return c.workloads[key]
}

func (c *Cluster) forgetIfIdle(w *workload) {
	if len(w.pods) == 0 && len(w.holds) == 0 && w.adopted == "" {
		delete(c.workloads, w.key)
	}
}

// holdFor returns the hold that stands in for a Pod while it is not bound, or nil.
func (w *workload) holdFor(pod *Pod) *hold {
	for _, h := range w.holds {
		if len(w.holds) == 1 || h.set.Name == pod.PodSet {
			return h
		}
	}
	return nil
}

// join has a Pod that was bound to n take over from a stand-in: one on that node, if there is any.
func (c *Cluster) join(pod *Pod, n *Node) {
	if pod.Workload == "" {
		return
	}
	w := c.workload(c.workloadOf(pod))
	w.pods.Insert(pod.Name)
	w.bound = addTo(w.bound, pod.PodSet, 1)
	h := w.holdFor(pod)
	if c.noteIfHomeless(h); h == nil || h.missing() >= 0 {
		return
	}
	if n.held[h] == 0 {
		n = h.nodes[len(h.nodes)-1]
		c.loosen(n)
	} else if !pod.needs.equal(&h.needs) {
		c.loosen(n)
	}
	c.hold(h, n, -1)
}

// part undoes join. A Workload that keeps its reservation is expected to replace the Pod.
func (c *Cluster) part(pod *Pod) {
	if pod.Workload == "" {
		return
	}
	w := c.workloads[c.workloadOf(pod)]
	defer c.forgetIfIdle(w)
	if w.pods.Delete(pod.Name); w.former.Has(pod.Name) {
		w.former.Delete(pod.Name)
		return
	}
	w.bound = addTo(w.bound, pod.PodSet, -1)
	if h := w.holdFor(pod); h != nil && h.missing() > 0 {
		c.prefer(h, Share{Node: pod.node, Count: 1})
	}
}

// hold puts count stand-ins on a node, or takes them off if count is negative.
func (c *Cluster) hold(h *hold, n *Node, count int32) {
	c.occupy(n, &h.needs, count)
	h.placed += count
	n.held = addTo(n.held, h, int64(count))
	switch i, isListed := slices.BinarySearchFunc(h.nodes, n, compareNodes); {
	case !isListed:
		h.nodes = slices.Insert(h.nodes, i, n)
	case n.held[h] == 0:
		h.nodes = slices.Delete(h.nodes, i, i+1)
		c.forgetIfUnused(n)
	}
}

// unplace takes a hold off a node, to which it returns if it still fits.
func (c *Cluster) unplace(h *hold, n *Node) {
	count := int32(n.held[h])
	c.hold(h, n, -count)
	c.prefer(h, Share{Node: n.name, Count: count})
}

func (c *Cluster) prefer(h *hold, share Share) {
	h.preferred = append(h.preferred, share)
	c.displaced.Insert(h)
}

// noteIfHomeless is for a hold that is about to miss fewer pods.
func (c *Cluster) noteIfHomeless(h *hold) {
	c.untaken.fewerHomeless = c.untaken.fewerHomeless || c.homeless.Has(h)
}

// Reconsider has the pods that found no node look again, because a plugin may have changed its mind.
func (c *Cluster) Reconsider() {
	maps.Copy(c.displaced, c.homeless)
	clear(c.homeless)
}

func bySeniority(holds sets.Set[*hold]) []*hold {
	return slices.SortedFunc(maps.Keys(holds), func(a, b *hold) int { return cmp.Compare(a.seniority, b.seniority) })
}

// settle finds nodes for the stand-ins that have none, or have lost theirs. Events leave that to the next question,
// so that they stay cheap and their order does not matter.
func (c *Cluster) settle() {
	for _, n := range slices.SortedFunc(maps.Keys(c.crowded), compareNodes) {
		for h := range n.held {
			c.unplace(h, n)
		}
		c.crowded.Delete(n)
	}
	holds := bySeniority(c.displaced)
	// All go back before any searches, or it would take the place of another.
	for _, h := range holds {
		c.placeAsPreferred(h)
	}
	if len(c.homeless) > 0 && !c.unsettled.isEmpty() {
		holds = bySeniority(c.homeless.Union(c.displaced))
	}
	if len(holds) > 0 {
		loosened := slices.SortedFunc(maps.Keys(c.unsettled.nodes), compareNodes)
		for _, h := range holds {
			c.placeAnywhere(h, loosened)
		}
	}
	c.unsettled = Changes{}
}

func (c *Cluster) placeAsPreferred(h *hold) {
	if len(h.preferred) == 0 {
		return
	}
	candidate := c.prepare(&h.set, false)
	for _, share := range h.preferred {
		n := c.nodes[share.Node]
		if n == nil {
			continue
		}
		before := h.placed
		candidate.spread([]*Node{n}, min(share.Count, h.missing()), func(n *Node, count int32) { c.hold(h, n, count) })
		if h.placed-before < share.Count {
			c.loosen(n)
		}
	}
	h.preferred = nil
}

// placeAnywhere starts with the nodes that have gained room: a Pod that took a stand-in's place has often left its own.
func (c *Cluster) placeAnywhere(h *hold, loosened []*Node) {
	// One that was homeless has been refused by all the other nodes.
	mustSearch := c.displaced.Has(h) && !c.homeless.Has(h) || c.unsettled.touches(h.reads)
	if h.missing() > 0 && (mustSearch || len(loosened) > 0) {
		candidate := c.prepare(&h.set, false)
		take := func(n *Node, count int32) {
			c.noteIfHomeless(h)
			c.hold(h, n, count)
		}
		if candidate.spread(loosened, h.missing(), take); mustSearch && h.missing() > 0 {
			candidate.spread(c.listedNodes(), h.missing(), take)
		}
		h.reads = candidate.volumes.reads
	}
	if c.displaced.Delete(h); h.missing() > 0 {
		c.homeless.Insert(h)
	} else {
		c.homeless.Delete(h)
	}
}
