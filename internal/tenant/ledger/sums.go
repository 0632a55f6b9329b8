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

// positive is the named entries that are above zero.
func positive(list corev1.ResourceList, names []corev1.ResourceName) corev1.ResourceList {
	kept := make(corev1.ResourceList, len(names))
	for _, name := range names {
		if quantity := list[name]; quantity.Sign() > 0 {
			kept[name] = quantity
		}
	}
	return kept
}

// overrun is by how much a request would pass the limits. What it does not ask for cannot stand in its way.
func overrun(hard, used, requested corev1.ResourceList) corev1.ResourceList {
	after := positive(used, sortedNames(requested))
	add(after, requested)
	subtract(after, hard)
	return after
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
