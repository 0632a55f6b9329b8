package decision

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
)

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
