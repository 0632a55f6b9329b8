package nodefit

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Changes is what has happened that could turn a refusal into a placement. It is good until the cluster's next event.
type Changes struct {
	cluster *Cluster
	nodes   map[*Node]relief
	storage sets.Set[storageKey]
	// fewerHomeless says that pods without a node have found one, or need none any more.
	fewerHomeless bool
}

// relief is when a node may have more room than it had.
type relief uint8

const (
	roomLater relief = iota + 1
	roomNow
)

// TakeChanges returns what has happened since the last call. Changes pile up until they are taken.
func (c *Cluster) TakeChanges() Changes {
	c.settle()
	changes := c.untaken
	changes.cluster, c.untaken = c, Changes{}
	return changes
}

func (c Changes) isEmpty() bool { return len(c.nodes) == 0 && len(c.storage) == 0 }

// CouldHelp reports whether a refused question is worth asking again. That is so if a storage object has changed that
// its pods lead to, if the room that nodes have gained since the refusal adds up to what was missing, or if a node
// refuses for a new reason. For those who may preempt, any node will do that would take a pod with others gone.
//
// It looks at the changed nodes only, and notes their room in the refusal, which must be shown all Changes.
func (c Changes) CouldHelp(refusal *Refusal, mayPreempt bool) bool {
	switch {
	case c.touches(refusal.reads), refusal.yielded && c.fewerHomeless:
		return true
	case len(c.nodes) == 0:
		return false
	case mayPreempt || refusal.room == nil:
		return c.takesAny(refusal.podSets, mayPreempt)
	}
	return c.recount(refusal, nil)
}

// CouldHelpWithout is CouldHelp for a refusal that stands with all possible victims gone. mayGo tells who those are now.
func (c Changes) CouldHelpWithout(refusal *Refusal, mayGo func(workload types.NamespacedName) bool) bool {
	if refusal.room == nil || len(c.nodes) == 0 {
		return c.CouldHelp(refusal, true)
	}
	return c.touches(refusal.reads) || c.recount(refusal, mayGo)
}

func (c Changes) takesAny(podSets []PodSet, mayPreempt bool) bool {
	for i := range podSets {
		if podSets[i].Count <= 0 {
			continue
		}
		candidate := c.cluster.prepare(&podSets[i], false)
		for n, when := range c.nodes {
			if (when == roomLater && !mayPreempt) || !candidate.considers(n) {
				continue
			}
			if takes, limit := candidate.room(n, 1); takes > 0 || (mayPreempt && limit.Code == DoesNotFit) {
				return true
			}
		}
	}
	return false
}

// recount asks the changed nodes how many of the refused pods they take.
func (c Changes) recount(refusal *Refusal, mayGo func(types.NamespacedName) bool) bool {
	set, isPatient := &refusal.podSets[refusal.PodSet], refusal.victims != nil || mayGo != nil
	isGone := func(key types.NamespacedName) bool { return refusal.victims.Has(key) || mayGo != nil && mayGo(key) }
	candidate := c.cluster.prepare(set, isPatient)
	for n, when := range c.nodes {
		if (when == roomLater && !isPatient) || !candidate.considers(n) {
			continue
		}
		t := trial{cluster: c.cluster}
		if isPatient {
			t.vacate(n, isGone)
		}
		takes, limit := candidate.room(n, set.Count)
		if t.undo(); takes > 0 {
			refusal.room.raise(n.name, takes)
		}
		hasNewReason := mayGo == nil && slices.ContainsFunc(limit.Reasons, func(reason string) bool { return !refusal.mentions(reason) })
		if hasNewReason || refusal.room.total >= int64(set.Count) {
			return true
		}
	}
	return false
}

// vacate takes off a node the Pods that are being deleted, and all that belongs to some Workloads.
func (t *trial) vacate(n *Node, isGone func(types.NamespacedName) bool) {
	for _, pod := range n.pods {
		if t.cluster.leaving.Has(pod.NamespacedName) || isGone(t.cluster.workloadOf(pod)) {
			t.occupy(n, &pod.needs, -1)
		}
	}
	for h, count := range n.held {
		if isGone(h.workload.key) {
			t.occupy(n, &h.needs, -int32(count))
		}
	}
}

func (c Changes) touches(keys []storageKey) bool { return slices.ContainsFunc(keys, c.storage.Has) }

func (c *Changes) addNode(n *Node, when relief) {
	if c.nodes == nil {
		c.nodes = map[*Node]relief{}
	}
	c.nodes[n] = max(c.nodes[n], when)
}

func (c *Changes) addStorage(key storageKey) {
	if c.storage == nil {
		c.storage = sets.New[storageKey]()
	}
	c.storage.Insert(key)
}

// loosen notes that a node may take pods that it has refused.
func (c *Cluster) loosen(n *Node) {
	if n.object != nil {
		c.unsettled.addNode(n, roomNow)
		c.untaken.addNode(n, roomNow)
	}
}

// crowd notes that a node may refuse pods that it has taken.
func (c *Cluster) crowd(n *Node) {
	if len(n.held) > 0 {
		c.crowded.Insert(n)
	}
}
