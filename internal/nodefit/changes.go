package nodefit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Changes is what has happened that could turn a refusal into a placement. It is good until the cluster's next event.
type Changes struct {
	cluster *Cluster
	nodes   map[*Node]relief
	storage sets.Set[storageKey]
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

// Empty reports that nothing has happened that could help anybody.
func (c Changes) Empty() bool { return len(c.nodes) == 0 && len(c.storage) == 0 }

// CouldHelp reports whether a refused question is worth asking again. That is so if a storage object has changed that
// its pods lead to, or if a node that has gained room takes one of them: as it is, or for those who may preempt, with
// other pods taken away. It looks at the changed nodes only.
func (c Changes) CouldHelp(refusal *Refusal, mayPreempt bool) bool {
	if c.touches(refusal.reads) {
		return true
	}
	if len(c.nodes) == 0 {
		return false
	}
	for i := range refusal.podSets {
		if refusal.podSets[i].Count <= 0 {
			continue
		}
		candidate := c.cluster.prepare(&refusal.podSets[i], false)
		for n, when := range c.nodes {
			if (when == roomLater && !mayPreempt) || !candidate.considers(n) {
				continue
			}
			if room, limit := candidate.room(n, 1); room > 0 || (mayPreempt && limit.Code == DoesNotFit) {
				return true
			}
		}
	}
	return false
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
