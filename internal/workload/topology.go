package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// NoTopology begins what Sluice says wherever a topology is named.
const NoTopology = "Sluice does not place pods by topology yet"

// TopologyAnnotations returns those of a pod's annotations that ask for a topology, or nil.
func TopologyAnnotations(annotations map[string]string) map[string]string {
	asking := maps.Clone(annotations)
	maps.DeleteFunc(asking, func(key, _ string) bool {
		return !slices.Contains([]string{
			kueue.PodSetRequiredTopologyAnnotation, kueue.PodSetPreferredTopologyAnnotation,
			kueue.PodSetSliceRequiredTopologyAnnotation, kueue.PodSetSliceRequiredTopologyConstraintsAnnotation,
		}, key)
	})
	if len(asking) == 0 {
		return nil
	}
	return asking
}

// RequiredTopology is the node label whose value a set's pods, or each slice of them, must share. It is empty if there
// is none. Kueue's Workloads say so in a field, and those that Sluice makes keep the annotations of their pods.
func RequiredTopology(set *kueue.PodSet) string {
	asked, annotations := ptr.Deref(set.TopologyRequest, kueue.PodSetTopologyRequest{}), set.Template.Annotations
	level := cmp.Or(ptr.Deref(asked.Required, ""), ptr.Deref(asked.PodSetSliceRequiredTopology, ""),
		annotations[kueue.PodSetRequiredTopologyAnnotation], annotations[kueue.PodSetSliceRequiredTopologyAnnotation])
	if layers := asked.PodsetSliceRequiredTopologyConstraints; len(layers) > 0 {
		return cmp.Or(level, layers[0].Topology)
	}
	return cmp.Or(level, annotations[kueue.PodSetSliceRequiredTopologyConstraintsAnnotation])
}

// PreferredTopology is the same for a wish.
func PreferredTopology(set *kueue.PodSet) string {
	asked := ptr.Deref(set.TopologyRequest, kueue.PodSetTopologyRequest{})
	return cmp.Or(ptr.Deref(asked.Preferred, ""), set.Template.Annotations[kueue.PodSetPreferredTopologyAnnotation])
}

// TopologyWarnings tells whoever submits pod sets what becomes of their requests for a topology.
func TopologyWarnings(sets []kueue.PodSet) (warnings []string) {
	for i := range sets {
		if level := RequiredTopology(&sets[i]); level != "" {
			warnings = append(warnings, fmt.Sprintf("%s: pod set %s requires %q, and waits rather than run without it", NoTopology, sets[i].Name, level))
		} else if level := PreferredTopology(&sets[i]); level != "" {
			warnings = append(warnings, fmt.Sprintf("%s: pod set %s prefers %q, and is admitted without it", NoTopology, sets[i].Name, level))
		}
	}
	return warnings
}
