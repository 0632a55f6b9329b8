package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
)

// podCost is what the kubelet would set aside for a pod of the template, after the host has filled in what
// it lacks. A flaw is what would make the host refuse that pod.
func podCost(spec *corev1.PodSpec, overhead corev1.ResourceList, limits []corev1.LimitRangeItem) (cost corev1.ResourceList, flaw string) {
	complete := func(owner string, kind corev1.LimitType, given corev1.ResourceRequirements) corev1.ResourceRequirements {
		// A pod's own limit stands in for its request before any LimitRange is asked.
		r := corev1.ResourceRequirements{Requests: withDefaults(given.Requests, given.Limits), Limits: given.Limits}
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
	containers := func(originals []corev1.Container) (copies []corev1.Container) {
		for i := range originals {
			c := &originals[i]
			copies = append(copies, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: complete("container "+c.Name, corev1.LimitTypeContainer, c.Resources)})
		}
		return copies
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{InitContainers: containers(spec.InitContainers), Containers: containers(spec.Containers), Overhead: overhead}}
	if spec.Resources != nil {
		// The sum is made in place on the pod-level request, which must not be the shared one.
		pod.Spec.Resources = new(complete("the pod", corev1.LimitTypePod, *spec.Resources.DeepCopy()))
	}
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

// transform drops the excluded resources from a pod's cost, and then applies the transformations once.
func transform(cost corev1.ResourceList, rules *kueueconfig.Resources) corev1.ResourceList {
	maps.DeleteFunc(cost, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return slices.ContainsFunc(rules.ExcludeResourcePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
	})
	result := corev1.ResourceList{}
	add := func(name corev1.ResourceName, quantity resource.Quantity) {
		sum := result[name]
		sum.Add(quantity)
		result[name] = sum
	}
	for name, quantity := range cost {
		i := slices.IndexFunc(rules.Transformations, func(t kueueconfig.ResourceTransformation) bool { return t.Input == name })
		if i < 0 {
			add(name, quantity)
			continue
		}
		rule := &rules.Transformations[i]
		if factor, requested := cost[rule.MultiplyBy]; requested {
			quantity = multiply(quantity, factor)
		}
		for output, factor := range rule.Outputs {
			add(output, multiply(quantity, factor))
		}
		if ptr.Deref(rule.Strategy, kueueconfig.Retain) == kueueconfig.Retain {
			add(name, quantity)
		}
	}
	return result
}

func multiply(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	return *resource.NewDecimalQuantity(*a.AsDec().Mul(a.AsDec(), b.AsDec()), a.Format)
}
