package nodefit

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/twin"
)

// Fork returns a cluster that answers as c does, with other plugins, and that another goroutine may change. The two
// share the objects and the Pods.
func (c *Cluster) Fork(plugins []Plugin) *Cluster {
	f := forker{nodes: make(twin.Map[Node], len(c.nodes)), workloads: twin.Map[workload]{}, holds: twin.Map[hold]{}, sources: twin.Map[source]{}}
	fork := *c
	fork.plugins, fork.nodes, fork.listed = plugins, twin.Values(c.nodes, f.node), twin.Slice(c.listed, f.node)
	fork.pods, fork.leaving, fork.storage = maps.Clone(c.pods), maps.Clone(c.leaving), f.storage(c.storage)
	fork.workloads, fork.adopters = twin.Values(c.workloads, f.workload), maps.Clone(c.adopters)
	fork.displaced, fork.homeless, fork.crowded = twin.Set(c.displaced, f.hold), twin.Set(c.homeless, f.hold), twin.Set(c.crowded, f.node)
	fork.unsettled, fork.untaken = f.changes(c.unsettled), f.changes(c.untaken)
	return &fork
}

// Separate makes a shallow copy of a refusal fit for a fork of the cluster that gave it.
func (r *Refusal) Separate() {
	if r.room != nil {
		r.room = &room{shares: slices.Clone(r.room.shares), total: r.room.total}
	}
}

type forker struct {
	nodes     twin.Map[Node]
	workloads twin.Map[workload]
	holds     twin.Map[hold]
	sources   twin.Map[source]
}

func (f forker) node(n *Node) *Node {
	return f.nodes.Of(n, func(n *Node) {
		n.resources, n.ports, n.held = slices.Clone(n.resources), maps.Clone(n.ports), twin.Keys(n.held, f.hold)
		n.pods, n.slots = slices.Clone(n.pods), slots{uses: maps.Clone(n.slots.uses), pools: slices.Clone(n.slots.pools)}
	})
}

func (f forker) workload(w *workload) *workload {
	return f.workloads.Of(w, func(w *workload) {
		w.pods, w.former, w.bound, w.holds = maps.Clone(w.pods), maps.Clone(w.former), maps.Clone(w.bound), twin.Slice(w.holds, f.hold)
	})
}

func (f forker) hold(h *hold) *hold {
	return f.holds.Of(h, func(h *hold) {
		h.workload, h.nodes, h.preferred = f.workload(h.workload), twin.Slice(h.nodes, f.node), slices.Clone(h.preferred)
	})
}

func (f forker) source(s *source) *source {
	return f.sources.Of(s, func(s *source) { s.nodes = twin.Keys(s.nodes, f.node) })
}

func (f forker) storage(s storage) storage {
	s.claims, s.volumes, s.classes, s.attachments = maps.Clone(s.claims), maps.Clone(s.volumes), maps.Clone(s.classes), maps.Clone(s.attachments)
	s.declaredDrivers, s.installedDrivers = maps.Clone(s.declaredDrivers), maps.Clone(s.installedDrivers)
	s.sources = twin.Values(s.sources, f.source)
	s.dependents = twin.Values(s.dependents, func(sources sets.Set[*source]) sets.Set[*source] { return twin.Set(sources, f.source) })
	return s
}

func (f forker) changes(c Changes) Changes {
	c.nodes, c.storage = twin.Keys(c.nodes, f.node), maps.Clone(c.storage)
	return c
}

// The rest plays the host's part in a fork, which hears of no events.

// Vacate deletes a Workload's Pods.
func (c *Cluster) Vacate(key types.NamespacedName) {
	for _, pod := range c.podsOf(c.workloads[key]) {
		c.DeletePod(pod.NamespacedName)
	}
}

// VacateAll deletes all Pods.
func (c *Cluster) VacateAll() {
	for key := range c.pods {
		c.DeletePod(key)
	}
	c.Sweep()
}

// Sweep ends the Pods that are being deleted, and then the attachments of the volumes that no Pod uses. It reports
// whether there were any.
func (c *Cluster) Sweep() (swept bool) {
	for _, key := range slices.SortedFunc(maps.Keys(c.leaving), compareKeys) {
		c.DeletePod(key)
		swept = true
	}
	for name, a := range c.storage.attachments {
		volume := c.storage.resolve(storageKey{kind: kindVolume, name: a.volume}).volume
		if c.nodes[a.node].slots.uses[volume.csi].pods == 0 {
			c.setAttachment(name, nil)
			swept = true
		}
	}
	return swept
}

func compareKeys(a, b types.NamespacedName) int {
	return slices.Compare([]string{a.Namespace, a.Name}, []string{b.Namespace, b.Name})
}
