// Package evaluator says what an object costs a quota. Counting and enforcement share it, so they cannot disagree.
package evaluator

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/client"
)

const countPrefix = "count/"

// Evaluator is for one resource.
type Evaluator struct {
	resource schema.GroupResource
	// charges reports whether a name, other than count/RESOURCE, is this resource's.
	charges func(corev1.ResourceName) bool
	// example and cost are nil where the metadata is enough.
	example client.Object
	cost    func(client.Object) Cost
	// alias is an older name for count/RESOURCE.
	alias corev1.ResourceName
}

// registry has the resources that cost more than their count/RESOURCE. It is never changed.
var registry = []Evaluator{
	typed(Pods(), isPodName, podCost),
	typed(corev1.Resource("services"), isServiceName, serviceCost),
	typed(corev1.Resource("persistentvolumeclaims"), isClaimName, claimCost),
	typed(Workloads(), isWorkloadName, workloadCost),
	aliased(corev1.ResourceConfigMaps),
	aliased(corev1.ResourceQuotas),
	aliased(corev1.ResourceReplicationControllers),
	aliased(corev1.ResourceSecrets),
}

func aliased(name corev1.ResourceName) Evaluator {
	return Evaluator{resource: corev1.Resource(string(name)), alias: name}
}

func typed[T client.Object](resource schema.GroupResource, charges func(corev1.ResourceName) bool, cost func(T) Cost) Evaluator {
	var example T
	return Evaluator{resource: resource, charges: charges, example: example, cost: func(object client.Object) Cost { return cost(object.(T)) }}
}

// For returns the evaluator of any resource.
func For(resource schema.GroupResource) Evaluator {
	for _, e := range registry {
		if e.resource == resource {
			return e
		}
	}
	return Evaluator{resource: resource}
}

// ResourceOf returns the resource whose objects a quota's name counts. It reports false if nothing does.
func ResourceOf(name corev1.ResourceName) (schema.GroupResource, bool) {
	if counted, found := strings.CutPrefix(string(name), countPrefix); found {
		resource := schema.ParseGroupResource(counted)
		// Kubernetes never limits Events, which is how its controllers report a refusal.
		isEvent := resource.Resource == "events" && (resource.Group == "" || resource.Group == "events.k8s.io")
		return resource, !isEvent && countOf(resource) == name
	}
	for _, e := range registry {
		if name != "" && name == e.alias || e.charges != nil && e.charges(name) {
			return e.resource, true
		}
	}
	return schema.GroupResource{}, false
}

// Limited returns the resources whose objects some limits count, in order.
func Limited(hard corev1.ResourceList) []schema.GroupResource {
	found := map[schema.GroupResource]bool{}
	for name := range hard {
		if resource, known := ResourceOf(name); known {
			found[resource] = true
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b schema.GroupResource) int { return strings.Compare(a.String(), b.String()) })
}

// countOf is the name under which a quota limits the number of a resource's objects.
func countOf(resource schema.GroupResource) corev1.ResourceName {
	return corev1.ResourceName(countPrefix + resource.String())
}

// NeedsOnlyMetadata reports whether all objects of the resource cost the same.
func (e Evaluator) NeedsOnlyMetadata() bool { return e.cost == nil }

// New returns an empty object of the type that Cost needs.
func (e Evaluator) New() client.Object {
	if e.NeedsOnlyMetadata() {
		return new(metav1.PartialObjectMetadata)
	}
	return reflect.New(reflect.TypeOf(e.example).Elem()).Interface().(client.Object)
}

// Cost is what an object costs while it is stored.
func (e Evaluator) Cost(object client.Object) Cost {
	cost := Cost{Usage: corev1.ResourceList{}}
	if e.cost != nil {
		cost = e.cost(object)
	}
	cost.Usage[countOf(e.resource)] = number(1)
	if e.alias != "" {
		cost.Usage[e.alias] = number(1)
	}
	return cost
}

func number(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
