package evaluator

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/workload"
)

// Cost is all that a quota needs to know of an object. It does not change once made.
type Cost struct {
	Usage corev1.ResourceList `json:"usage"`
	// Scopes are the plain ones that the object is in.
	Scopes []corev1.ResourceQuotaScope `json:"scopes,omitempty"`
	// ClassScope is the scope that selects objects of this kind by their Classes, if there is one.
	ClassScope corev1.ResourceQuotaScope `json:"classScope,omitempty"`
	Classes    []string                  `json:"classes,omitempty"`
	// Gang is by what a Pod's Workload would know it.
	Gang workload.Gang `json:"gang,omitempty"`
	// Until, unless zero, is when a deleted Pod stops costing anything but its count.
	Until time.Time `json:"until,omitzero"`
}

// Equal takes nil for no cost at all.
func (c *Cost) Equal(other *Cost) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.Gang == other.Gang && c.Until.Equal(other.Until) && c.ClassScope == other.ClassScope &&
		slices.Equal(c.Scopes, other.Scopes) && slices.Equal(c.Classes, other.Classes) &&
		maps.EqualFunc(c.Usage, other.Usage, resource.Quantity.Equal)
}

// Ended is what a Pod costs after Until.
func (c *Cost) Ended() *Cost {
	ended := *c
	ended.Usage, ended.Until = corev1.ResourceList{countOf(Pods()): number(1)}, time.Time{}
	return &ended
}

// Scopes is what a quota asks of the objects that it counts. All of it must hold.
type Scopes []corev1.ScopedResourceSelectorRequirement

// ScopesOf joins a quota's two ways to give scopes.
func ScopesOf(spec *corev1.ResourceQuotaSpec) (scopes Scopes) {
	for _, name := range spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if spec.ScopeSelector != nil {
		scopes = append(scopes, spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

// Match reports whether an object is counted.
func (s Scopes) Match(cost *Cost) bool {
	for i := range s {
		if !cost.meets(&s[i]) {
			return false
		}
	}
	return true
}

func (c *Cost) meets(scope *corev1.ScopedResourceSelectorRequirement) bool {
	if scope.ScopeName != c.ClassScope {
		return slices.Contains(c.Scopes, scope.ScopeName)
	}
	// A claim can be between two classes, and either puts it in the scope.
	switch scope.Operator {
	case corev1.ScopeSelectorOpExists:
		return len(c.Classes) > 0
	case corev1.ScopeSelectorOpDoesNotExist:
		return len(c.Classes) == 0
	case corev1.ScopeSelectorOpIn:
		return slices.ContainsFunc(c.Classes, func(class string) bool { return slices.Contains(scope.Values, class) })
	default:
		return len(c.Classes) == 0 || slices.ContainsFunc(c.Classes, func(class string) bool { return !slices.Contains(scope.Values, class) })
	}
}

// classes leaves out the names that are empty.
func classes(names ...string) []string {
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "" }); len(names) == 0 {
		return nil
	}
	return names
}
