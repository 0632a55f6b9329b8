package nodefit

import "k8s.io/apimachinery/pkg/util/sets"

// source is a storage object through which volumes are on nodes: a pod's claim, the class of a template's ephemeral
// volume, or an attachment's PersistentVolume. When it comes to mean another volume, only those nodes are recounted.
type source struct {
	key storageKey
	resolution
	nodes map[*Node]use
}

// resolution is the volume that a source means at present.
type resolution struct {
	volume volume
	// isPlanned is for a volume that is known only by the provisioner of its class.
	isPlanned bool
	// via is the other objects that were looked up, whether they exist or not.
	via []storageKey
}

func (s *storage) resolve(key storageKey) (r resolution) {
	switch key.kind {
	case kindClaim:
		claim, exists := s.claims[key]
		if !exists {
			return r
		}
		if claim.volume != "" {
			r.via = append(r.via, storageKey{kind: kindVolume, name: claim.volume})
			if bound, exists := s.volumes[claim.volume]; exists {
				r.volume = bound.volume
				return r
			}
		}
		r.via = append(r.via, claim.class)
		r.volume, r.isPlanned = provisionedVolume(s.provisioner(claim.class), "claim "+key.namespace+"/"+key.name), true
	case kindClass, kindDefaultClass:
		r.volume, r.isPlanned = provisionedVolume(s.provisioner(key), ""), true
	case kindVolume:
		// kube-scheduler overlooks the attachment of an in-tree volume.
		if attached := s.volumes[key.name].volume; attached.inTree.pool == "" {
			r.volume = attached
		}
	}
	return r
}

// mount changes the use of a source on a node.
func (s *storage) mount(n *Node, key storageKey, delta use) {
	src := s.sources[key]
	if src == nil {
		src = &source{key: key, resolution: s.resolve(key)}
		s.sources[key] = src
		s.link(src)
	}
	n.slots.add(src.volume, delta)
	if src.nodes = addUse(src.nodes, n, delta); len(src.nodes) == 0 {
		s.unlink(src)
		delete(s.sources, key)
	}
}

func (s *storage) link(src *source) {
	for _, key := range src.via {
		if s.dependents[key] == nil {
			s.dependents[key] = sets.New[*source]()
		}
		s.dependents[key].Insert(src)
	}
}

func (s *storage) unlink(src *source) {
	for _, key := range src.via {
		if s.dependents[key].Delete(src); len(s.dependents[key]) == 0 {
			delete(s.dependents, key)
		}
	}
}

// storageChanged follows up the change of an object's record.
func (c *Cluster) storageChanged(key storageKey) {
	c.unsettled.addStorage(key)
	c.untaken.addStorage(key)
	affected := c.storage.dependents[key].UnsortedList()
	if src := c.storage.sources[key]; src != nil {
		affected = append(affected, src)
	}
	for _, src := range affected {
		before := src.volume
		c.storage.unlink(src)
		src.resolution = c.storage.resolve(src.key)
		c.storage.link(src)
		for n, uses := range src.nodes {
			// Even the same volume may now be out of the node's reach.
			if c.crowd(n); src.volume != before {
				n.slots.add(before, uses.negated())
				n.slots.add(src.volume, uses)
				c.loosen(n)
			}
		}
	}
}
