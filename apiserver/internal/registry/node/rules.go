// Package node has the rules for the Nodes of a standalone server, which describe capacity and run nothing.
package node

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// kubeletMaxPods is the kubelet's default.
const kubeletMaxPods = 110

// Shape shows the room of a Node, where Kubernetes shows its roles and version.
func Shape() registry.Shape {
	allocatable := func(title string, name corev1.ResourceName) registry.Column {
		return registry.TextColumn(title, func(n *corev1.Node) string { return n.Status.Allocatable.Name(name, resource.DecimalSI).String() })
	}
	return registry.Shape{
		Versions:       []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:          crd.Names{Kind: "Node", Plural: "nodes", Singular: "node", ShortNames: []string{"no"}},
		DeclaresStatus: true,
		Columns: []registry.Column{
			registry.TextColumn("Status", summary),
			allocatable("CPU", corev1.ResourceCPU), allocatable("Memory", corev1.ResourceMemory), allocatable("Pods", corev1.ResourcePods),
			registry.AgeColumn(),
		},
	}
}

// summary takes a Node that does not say for ready, as node fit does.
func summary(node *corev1.Node) string {
	text := "Ready"
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			text = "NotReady"
		}
	}
	if node.Spec.Unschedulable {
		text += ",SchedulingDisabled"
	}
	return text
}

// Rules fills in what a kubelet would report, and checks what node fit reads.
func Rules() registry.Rules[*corev1.Node] {
	return registry.Rules[*corev1.Node]{
		Prepare:       fillAllocatable,
		PrepareStatus: fillAllocatable,
		Validate: func(node, _ *corev1.Node) field.ErrorList {
			return append(fieldrules.Taints(node.Spec.Taints, field.NewPath("spec", "taints")), validateStatus(node, nil)...)
		},
		ValidateStatus: validateStatus,
		Fields: func(node *corev1.Node) fields.Set {
			return fields.Set{"spec.unschedulable": strconv.FormatBool(node.Spec.Unschedulable)}
		},
	}
}

// fillAllocatable also keeps an allocatable that was all of the capacity in step with it.
func fillAllocatable(node, old *corev1.Node) {
	status := &node.Status
	follows := old != nil && equality.Semantic.DeepEqual(status.Allocatable, old.Status.Allocatable) &&
		equality.Semantic.DeepEqual(old.Status.Allocatable, withPods(old.Status.Capacity))
	if len(status.Allocatable) == 0 || follows {
		status.Allocatable = status.Capacity
	}
	status.Allocatable = withPods(status.Allocatable)
}

func withPods(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return nil
	}
	filled := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(kubeletMaxPods, resource.DecimalSI)}
	maps.Copy(filled, list)
	return filled
}

func validateStatus(node, _ *corev1.Node) field.ErrorList {
	path := field.NewPath("status")
	errs := validateResources(node.Status.Capacity, path.Child("capacity"))
	if errs == nil {
		errs = validateResources(node.Status.Allocatable, path.Child("allocatable"))
	}
	for i, condition := range node.Status.Conditions {
		errs = append(errs, fieldrules.OneOf(condition.Status, path.Child("conditions").Index(i).Child("status"),
			corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown)...)
	}
	return errs
}

func validateResources(list corev1.ResourceList, path *field.Path) (errs field.ErrorList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		path := path.Key(string(name))
		errs = append(errs, metav1validation.ValidateLabelName(string(name), path)...)
		errs = append(errs, fieldrules.NotNegative(list[name], path)...)
	}
	return errs
}
