package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// Limits has the items of a namespace's LimitRanges, in a fixed order.
func Limits(ranges []*corev1.LimitRange) (limits []corev1.LimitRangeItem) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b *corev1.LimitRange) int { return cmp.Compare(a.Name, b.Name) }) {
		limits = append(limits, r.Spec.Limits...)
	}
	return limits
}

// CompletePod returns a pod of the template as the host would store it, with what its RuntimeClass, which may
// be nil, and the LimitRanges of its namespace add. It shares the rest with the template. The flaw is what in a
// container's resources, or in those at pod level, would make the host refuse the pod.
func CompletePod(template *corev1.PodSpec, class *nodev1.RuntimeClass, limits []corev1.LimitRangeItem) (spec corev1.PodSpec, flaw string) {
	complete := func(owner string, kind corev1.LimitType, given corev1.ResourceRequirements) corev1.ResourceRequirements {
		// A pod's own limit stands in for its request before any LimitRange is asked.
		r := corev1.ResourceRequirements{Requests: withDefaults(given.Requests, given.Limits), Limits: given.Limits, Claims: given.Claims}
		for _, item := range limits {
			if item.Type == kind {
				r.Requests, r.Limits = withDefaults(r.Requests, item.DefaultRequest), withDefaults(r.Limits, item.Default)
			}
		}
		if name := firstAbove(r.Requests, r.Limits); name != "" {
			flaw = fmt.Sprintf("%s requests more %s than its limit", owner, name)
		}
		flaw = cmp.Or(flaw, outOfRange(owner, kind, r, limits))
		return r
	}
	containers := func(originals []corev1.Container) []corev1.Container {
		copies := slices.Clone(originals)
		for i := range copies {
			copies[i].Resources = complete("container "+copies[i].Name, corev1.LimitTypeContainer, copies[i].Resources)
		}
		return copies
	}
	spec = *template
	spec.InitContainers, spec.Containers = containers(spec.InitContainers), containers(spec.Containers)
	if spec.Resources != nil {
		// Sums are made in place on the pod-level request, which must not be the shared one.
		spec.Resources = new(complete("the pod", corev1.LimitTypePod, *spec.Resources.DeepCopy()))
	}
	if class != nil && class.Overhead != nil && len(spec.Overhead) == 0 {
		spec.Overhead = class.Overhead.PodFixed
	}
	if class != nil && class.Scheduling != nil {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, class.Scheduling.NodeSelector)
		spec.Tolerations = slices.Concat(spec.Tolerations, class.Scheduling.Tolerations)
	}
	return spec, flaw
}

// PodCost is what the kubelet would set aside for the pod that CompletePod returns. A flaw is what would make
// the host refuse that pod.
func PodCost(template *corev1.PodSpec, class *nodev1.RuntimeClass, limits []corev1.LimitRangeItem) (cost corev1.ResourceList, flaw string) {
	var pod corev1.Pod
	pod.Spec, flaw = CompletePod(template, class, limits)
	cost = resourcehelpers.PodRequests(&pod, resourcehelpers.PodResourcesOptions{})
	return cost, cmp.Or(flaw, outOfRange("the pod", corev1.LimitTypePod, corev1.ResourceRequirements{Requests: cost}, limits))
}

func withDefaults(given, defaults corev1.ResourceList) corev1.ResourceList {
	if len(defaults) == 0 {
		return given
	}
	merged := defaults.DeepCopy()
	maps.Copy(merged, given)
	return merged
}

// firstAbove names the first resource of which both have some, and a has more. It is empty if there is none.
func firstAbove(a, b corev1.ResourceList) (first corev1.ResourceName) {
	for name, bound := range b {
		if quantity, has := a[name]; has && quantity.Cmp(bound) > 0 && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func outOfRange(owner string, kind corev1.LimitType, r corev1.ResourceRequirements, limits []corev1.LimitRangeItem) (flaw string) {
	for _, item := range limits {
		if item.Type != kind {
			continue
		}
		if name := cmp.Or(firstAbove(r.Requests, item.Max), firstAbove(r.Limits, item.Max)); name != "" {
			return fmt.Sprintf("%s has more %s than the maximum of a LimitRange", owner, name)
		}
		if name := firstAbove(item.Min, r.Requests); name != "" {
			return fmt.Sprintf("%s has less %s than the minimum of a LimitRange", owner, name)
		}
	}
	return ""
}
