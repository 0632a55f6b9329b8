package ledger

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The lists in this package have no zeros, and may be nil where they are only read. Unlike Kubernetes' own
// helpers, these work in place, which keeps a recount of a large quota short.

func add(sum, list corev1.ResourceList) {
	for name, quantity := range list {
		total := sum[name].DeepCopy()
		total.Add(quantity)
		sum[name] = total
	}
}

// subtract stops at zero.
func subtract(sum, list corev1.ResourceList) {
	for name, quantity := range list {
		rest := sum[name].DeepCopy()
		if rest.Sub(quantity); rest.Sign() > 0 {
			sum[name] = rest
		} else {
			delete(sum, name)
		}
	}
}

// raise makes a list no less than another.
func raise(list, floor corev1.ResourceList) {
	for name, quantity := range floor {
		if quantity.Cmp(list[name]) > 0 {
			list[name] = quantity
		}
	}
}

// excess is by how much a exceeds b.
func excess(a, b corev1.ResourceList) corev1.ResourceList {
	over := maps.Clone(a)
	subtract(over, b)
	return over
}

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(list))
}

// format writes some of a list as Kubernetes' refusals do.
func format(list corev1.ResourceList, names []corev1.ResourceName) string {
	items := make([]string, len(names))
	for i, name := range names {
		quantity := list[name]
		items[i] = string(name) + "=" + quantity.String()
	}
	return strings.Join(items, ",")
}
