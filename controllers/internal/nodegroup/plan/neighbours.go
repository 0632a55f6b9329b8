package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// identity is what a pod's neighbours on a node can object to, and what it objects to in them. Node fit leaves that
// out. Here it matters, since a Pod that must be alone would wait for ever beside a node with room.
type identity struct {
	namespace string
	labels    labels.Set
	aversions []aversion
}

// aversion is a term of required anti-affinity whose topology is the node.
type aversion struct {
	selector labels.Selector
	// namespaces is nil for all. A selector of namespaces is taken to match all.
	namespaces []string
}

func identityOf(pod *corev1.Pod) identity {
	id := identity{namespace: pod.Namespace, labels: pod.Labels}
	for _, term := range antiAffinityOf(&pod.Spec) {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.TopologyKey != corev1.LabelHostname {
			continue
		}
		a := aversion{selector: selector, namespaces: term.Namespaces}
		if term.NamespaceSelector != nil {
			a.namespaces = nil
		} else if len(a.namespaces) == 0 {
			a.namespaces = []string{pod.Namespace}
		}
		id.aversions = append(id.aversions, a)
	}
	return id
}

func antiAffinityOf(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (id *identity) shuns(other *identity) bool {
	return slices.ContainsFunc(id.aversions, func(a aversion) bool {
		return (a.namespaces == nil || slices.Contains(a.namespaces, other.namespace)) && a.selector.Matches(other.labels)
	})
}

// unjudgedRule names a rule about a pod's node that a plan cannot check. It is empty if there is none.
func unjudgedRule(spec *corev1.PodSpec) string {
	spansNodes := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	isHard := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	switch affinity := spec.Affinity; {
	case affinity != nil && affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return "pod affinity"
	case slices.ContainsFunc(antiAffinityOf(spec), spansNodes):
		return "anti-affinity"
	case slices.ContainsFunc(spec.TopologySpreadConstraints, isHard):
		return "topology spread"
	case len(spec.ResourceClaims) > 0:
		return "resource claims"
	}
	return ""
}
