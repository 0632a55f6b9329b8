package nodefit

import "fmt"

// volumeBinding keeps a pod to the nodes that can reach its bound volumes. A claim that is not bound restricts
// nothing, as its volume can still be made anywhere.
func volumeBinding(c *Candidate) Check {
	if c.volumes.flaw.Code != Fits {
		return always(c.volumes.flaw)
	}
	var reaches []func(*Node) bool
	for _, key := range c.needs.sources {
		claim := c.storage.claims[key]
		bound, exists := c.storage.volumes[claim.volume]
		switch {
		case claim.isDeleted:
			return always(refuse(Unresolvable, fmt.Sprintf("persistentvolumeclaim %q is being deleted", key.name)))
		case claim.isBound && !exists:
			return always(refuse(Unresolvable, "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"))
		case bound.affinity != nil || bound.migratedAffinity != nil:
			reaches = append(reaches, bound.reach())
		}
	}
	if len(reaches) == 0 {
		return nil
	}
	return only(func(n *Node) bool {
		for _, reach := range reaches {
			if !reach(n) {
				return false
			}
		}
		return true
	}, "node(s) didn't match PersistentVolume's node affinity")
}

func (v persistentVolume) reach() func(*Node) bool {
	// Kubernetes matches a volume by labels only.
	plain, migrated := matcher(v.affinity, false), matcher(v.migratedAffinity, false)
	return func(n *Node) bool {
		if v.volume.inTree.pool != "" && n.csi.hasMigrated(v.volume.inTree.pool) {
			return migrated(n)
		}
		return plain(n)
	}
}
