package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/workload"
)

func validateSpec(w *kueue.Workload) (errs field.ErrorList) {
	path, shrinkable := field.NewPath("spec"), 0
	for i := range w.Spec.PodSets {
		set, path := &w.Spec.PodSets[i], path.Child("podSets").Index(i)
		if set.MinCount != nil {
			if *set.MinCount > set.Count {
				errs = append(errs, field.Invalid(path.Child("minCount"), *set.MinCount, "must not exceed count"))
			}
			if shrinkable++; shrinkable > 1 {
				errs = append(errs, field.Invalid(path.Child("minCount"), *set.MinCount, "only one pod set may have a minCount"))
			}
		}
		errs = append(errs, validatePod(&set.Template.Spec, path.Child("template", "spec"))...)
	}
	if class := w.Spec.PriorityClassRef; class != nil {
		if w.Spec.Priority == nil {
			errs = append(errs, field.Required(path.Child("priority"), "a Workload with a priority class needs its value"))
		}
		if (class.Group == kueue.WorkloadPriorityClassGroup) != (class.Kind == kueue.WorkloadPriorityClassKind) {
			errs = append(errs, field.Invalid(path.Child("priorityClassRef", "kind"), class.Kind, "is not a kind of the group "+string(class.Group)))
		}
	}
	return errs
}

func validatePod(pod *corev1.PodSpec, path *field.Path) field.ErrorList {
	errs := validateContainers(pod.InitContainers, path.Child("initContainers"))
	errs = append(errs, validateContainers(pod.Containers, path.Child("containers"))...)
	if pod.Resources != nil {
		errs = append(errs, validateCost(pod.Resources, path.Child("resources"))...)
	}
	return append(errs, notNegative(pod.Overhead, path.Child("overhead"))...)
}

func validateContainers(containers []corev1.Container, path *field.Path) (errs field.ErrorList) {
	for i := range containers {
		resources, path := &containers[i].Resources, path.Index(i).Child("resources")
		if _, found := resources.Requests[corev1.ResourcePods]; found {
			errs = append(errs, field.Forbidden(path.Child("requests").Key(string(corev1.ResourcePods)), "pods are counted by the pod set's count"))
		}
		errs = append(errs, validateCost(resources, path)...)
	}
	return errs
}

// validateCost is stricter than Kueue, where a negative request adds to the quota of everybody else.
func validateCost(resources *corev1.ResourceRequirements, path *field.Path) field.ErrorList {
	errs := notNegative(resources.Requests, path.Child("requests"))
	for name, limit := range resources.Limits {
		if _, requested := resources.Requests[name]; !requested {
			errs = append(errs, fieldrules.NotNegative(limit, path.Child("limits").Key(string(name)))...)
		}
	}
	return inOrder(errs)
}

func notNegative(amounts corev1.ResourceList, path *field.Path) (errs field.ErrorList) {
	for name, amount := range amounts {
		errs = append(errs, fieldrules.NotNegative(amount, path.Key(string(name)))...)
	}
	return inOrder(errs)
}

// inOrder is for faults that were found in a map, so that one write always gets the same refusal. Sorting them, and
// not the map's keys, costs a valid Workload nothing.
func inOrder(errs field.ErrorList) field.ErrorList {
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return errs
}

// validateSpecUpdate freezes what a reservation was decided on.
func validateSpecUpdate(w, old *kueue.Workload) (errs field.ErrorList) {
	if old == nil || old.Status.Admission == nil && !workload.Is(old, kueue.WorkloadQuotaReserved) {
		return nil
	}
	freeze := func(name string, changed bool) {
		if changed {
			errs = append(errs, field.Forbidden(field.NewPath("spec", name), "is immutable while quota is reserved"))
		}
	}
	now, before := &w.Spec, &old.Spec
	freeze("podSets", !equality.Semantic.DeepEqual(now.PodSets, before.PodSets))
	freeze("queueName", now.QueueName != "" && before.QueueName != "" && now.QueueName != before.QueueName)
	freeze("priorityClassRef", frozenPart(now.PriorityClassRef) != frozenPart(before.PriorityClassRef))
	freeze("maximumExecutionTimeSeconds", workload.Is(old, kueue.WorkloadAdmitted) && !ptr.Equal(now.MaximumExecutionTimeSeconds, before.MaximumExecutionTimeSeconds))
	return errs
}

// frozenPart leaves out the name of a WorkloadPriorityClass, which may change at any time.
func frozenPart(class *kueue.PriorityClassRef) kueue.PriorityClassRef {
	part := ptr.Deref(class, kueue.PriorityClassRef{})
	if part.Kind == kueue.WorkloadPriorityClassKind {
		part.Name = ""
	}
	return part
}
