package overview

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Amount rounds a quantity for reading: 2.5, 15.6Gi, 12k.
func Amount(name corev1.ResourceName, quantity resource.Quantity) string {
	value, step, limit, units := quantity.AsApproximateFloat64(), 1000.0, 10_000.0, []string{"k", "M", "G", "T", "P", "E"}
	if isBytes(name) {
		step, limit, units = 1024, 1024, []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"}
	}
	unit, decimals := "", 3
	for ; value >= limit && len(units) > 0; limit = step {
		value, unit, units, decimals = value/step, units[0], units[1:], 1
	}
	scale := math.Pow10(decimals)
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64) + unit
}

func isBytes(name corev1.ResourceName) bool {
	text := string(name)
	return strings.HasSuffix(text, "memory") || strings.HasSuffix(text, "storage") || strings.Contains(text, corev1.ResourceHugePagesPrefix)
}

// ShortName leaves out a resource's vendor: gpu for nvidia.com/gpu.
func ShortName(name corev1.ResourceName) string {
	return string(name[strings.LastIndexByte(string(name), '/')+1:])
}

// Requests is such as "4 cpu, 16Gi, 1 gpu".
func Requests(list corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(list), CompareResources) {
		switch quantity := list[name]; {
		case quantity.IsZero() || name == corev1.ResourcePods:
		case name == corev1.ResourceMemory:
			parts = append(parts, Amount(name, quantity))
		default:
			parts = append(parts, Amount(name, quantity)+" "+ShortName(name))
		}
	}
	return strings.Join(parts, ", ")
}

// CompareResources puts cpu and memory first.
func CompareResources(a, b corev1.ResourceName) int {
	first := []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU}
	return cmp.Or(cmp.Compare(slices.Index(first, b), slices.Index(first, a)), cmp.Compare(a, b))
}

// plus and excess change neither argument, as a Quantity's own methods might through a shared decimal.
func plus(a, b resource.Quantity) resource.Quantity {
	sum := a.DeepCopy()
	sum.Add(b)
	return sum
}

func excess(a, over resource.Quantity) resource.Quantity {
	difference := a.DeepCopy()
	if difference.Sub(over); difference.Sign() <= 0 {
		return resource.Quantity{}
	}
	return difference
}
