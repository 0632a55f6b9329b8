package plan

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// costOf returns what an expander wants to be low. All options are the same to random.
func costOf(expander string, o option) float64 {
	switch expander {
	case "least-waste":
		return o.waste
	case "least-nodes":
		return float64(o.nodes)
	case "most-pods":
		return -float64(o.pods)
	case "priority":
		return -float64(o.group.Spec.Priority)
	}
	return 0
}

// choose lets each expander keep the best of what the one before has kept. Chance settles the rest.
func (p *planner) choose(options []option) option {
	// Two sums of fractions that are equal can differ in their last bits.
	const tolerance = 1e-9
	for _, expander := range p.Expanders {
		lowest := math.Inf(1)
		for _, o := range options {
			lowest = min(lowest, costOf(expander, o))
		}
		options = slices.DeleteFunc(options, func(o option) bool { return costOf(expander, o) > lowest+tolerance })
	}
	return options[p.random.IntN(len(options))]
}

// withSimilar returns the chosen group, and then those of the others that share its new nodes.
func (p *planner) withSimilar(chosen *group, others []*group, batches []batch) []*group {
	groups := []*group{chosen}
	for _, g := range others {
		onlyChosenTakes := func(pods batch) bool { return p.suits(chosen, pods.kind) && !p.suits(g, pods.kind) }
		if p.BalanceSimilarNodeGroups && g != chosen && areSimilar(chosen, g) && !slices.ContainsFunc(batches, onlyChosenTakes) {
			groups = append(groups, g)
		}
	}
	return groups
}

func areSimilar(a, b *group) bool {
	const memoryTolerance, roomTolerance = 0.015, 0.05
	x, y := a.template.object, b.template.object
	ofCapacity := func(name corev1.ResourceName) float64 {
		if name == corev1.ResourceMemory {
			return memoryTolerance
		}
		return 0
	}
	telling := func(nodeLabels map[string]string) map[string]string {
		nodeLabels = maps.Clone(nodeLabels)
		maps.DeleteFunc(nodeLabels, func(key, _ string) bool {
			_, selectsA := a.Spec.NodeSelector[key]
			_, selectsB := b.Spec.NodeSelector[key]
			return selectsA || selectsB || isPlaceLabel(key)
		})
		return nodeLabels
	}
	return areAllWithin(x.Status.Capacity, y.Status.Capacity, ofCapacity) &&
		areAllWithin(x.Status.Allocatable, y.Status.Allocatable, func(corev1.ResourceName) float64 { return roomTolerance }) &&
		isWithin(float64(a.blank.free.cpu), float64(b.blank.free.cpu), roomTolerance) &&
		isWithin(float64(a.blank.free.memory), float64(b.blank.free.memory), roomTolerance) &&
		maps.Equal(telling(x.Labels), telling(y.Labels))
}

// isPlaceLabel is for those that say where a node is, or in which group, and nothing about what it can do.
func isPlaceLabel(key string) bool {
	switch key {
	case corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
		"kops.k8s.io/instancegroup", "topology.ebs.csi.aws.com/zone", "topology.k8s.aws/zone-id", "topology.gke.io/zone", "topology.disk.csi.azure.com/zone":
		return true
	}
	return false
}

func areAllWithin(a, b corev1.ResourceList, tolerance func(corev1.ResourceName) float64) bool {
	for _, list := range []corev1.ResourceList{a, b} {
		for name := range list {
			if x, y := a[name], b[name]; !isWithin(x.AsApproximateFloat64(), y.AsApproximateFloat64(), tolerance(name)) {
				return false
			}
		}
	}
	return true
}

func isWithin(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*max(a, b) }
