package decision

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// mismatch returns what keeps a pod off a flavor's nodes, or nil.
func mismatch(pod *corev1.PodSpec, flavor *kueue.ResourceFlavor) *obstacle {
	name := kueue.ResourceFlavorReference(flavor.Name)
	if len(flavor.Spec.NodeTaints) > 0 {
		// The flavor's own tolerations are added to the pods that it admits.
		tolerations := slices.Concat(pod.Tolerations, flavor.Spec.Tolerations)
		repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
		if taint, found := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), flavor.Spec.NodeTaints, tolerations, repels, true); found {
			return &obstacle{kind: untoleratedTaint, slot: slot{flavor: name}, detail: taint.ToString()}
		}
	}
	if !selects(pod, flavor.Spec.NodeLabels) {
		return &obstacle{kind: otherNodes, slot: slot{flavor: name}}
	}
	return nil
}

// selects judges only the labels that the flavor has. Its nodes may well have others.
func selects(pod *corev1.PodSpec, labels map[string]string) bool {
	for key, wanted := range pod.NodeSelector {
		if value, known := labels[key]; known && value != wanted {
			return false
		}
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return true
	}
	var judged corev1.NodeSelector
	for _, term := range pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(e corev1.NodeSelectorRequirement) bool {
			_, known := labels[e.Key]
			return !known
		})
		if len(expressions) == 0 {
			return true
		}
		judged.NodeSelectorTerms = append(judged.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	// A malformed term matches no node, here as in kube-scheduler.
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&judged).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	return matches || judged.NodeSelectorTerms == nil
}
