package serving

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

// atZero ends the refusal of an edit that a group's Workload could not follow.
const atZero = "can change only while the replicas are 0, and all Pods are gone"

// changes is true of a creation, for which old is nil.
func changes(object, old jobs.Object, label string) bool {
	return old == nil || object.GetLabels()[label] != old.GetLabels()[label]
}

func removes(object, old jobs.Object, label string) bool {
	return old != nil && old.GetLabels()[label] != "" && object.GetLabels()[label] == ""
}

func forbidLabel(label, why string) *field.Error {
	return field.Forbidden(field.NewPath("metadata", "labels").Key(label), why)
}

// forbidJobLabels refuses those that are for an object with one Workload, where they are new.
func forbidJobLabels(object, old jobs.Object, what string) (errs field.ErrorList) {
	for _, label := range []string{jobs.MaxExecTimeLabel, jobs.PrebuiltLabel} {
		if object.GetLabels()[label] != "" && changes(object, old, label) {
			errs = append(errs, forbidLabel(label, "has no meaning on a "+what))
		}
	}
	return errs
}

func forbidNodeName(pod *corev1.PodSpec, template *field.Path) field.ErrorList {
	if pod.NodeName == "" {
		return nil
	}
	return field.ErrorList{field.Forbidden(template.Child("spec", "nodeName"), "a Pod that names its node cannot wait in a queue; use a node selector")}
}

// hasReplicas reports whether a parent has Pods, or is to have some.
func hasReplicas(parent jobs.Object) bool {
	return number(parent, "spec.replicas", 1)+number(parent, "status.replicas", 0) > 0
}

// validateParent has the rules of the kinds with groups. A group's Workload is made once, so nothing may change that is in it.
func validateParent(kind jobs.Kind, object, old jobs.Object, templates ...path) field.ErrorList {
	errs := forbidJobLabels(object, old, kind.Kind)
	hasPods := old != nil && parentIn(old, templates[0]) == kind.Framework && hasReplicas(old)
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if hasPods && changes(object, old, label) || label == jobs.QueueLabel && removes(object, old, label) {
			errs = append(errs, forbidLabel(label, "cannot be removed, and "+atZero))
		}
	}
	for _, template := range templates {
		var now, before corev1.PodTemplateSpec
		at := field.NewPath(string(template))
		switch err := template.Decode(contentOf(object), &now); {
		case err != nil:
			errs = append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
		case now.Spec.NodeName != "":
			errs = append(errs, forbidNodeName(&now.Spec, at)...)
		case hasPods && (template.Decode(contentOf(old), &before) != nil || !equality.Semantic.DeepEqual(demands(&now.Spec), demands(&before.Spec))):
			errs = append(errs, field.Forbidden(at.Child("spec"), "the requests of its Pods, and where they may run, "+atZero))
		}
	}
	if hasPods && parentIn(object, templates[0]) != kind.Framework {
		errs = append(errs, field.Forbidden(field.NewPath(string(templates[0]), "metadata", "annotations").Key(jobs.ParentAnnotation), "cannot change"))
	}
	return errs
}

// demands is what an admission depends on.
func demands(pod *corev1.PodSpec) corev1.PodSpec {
	cost, _ := workload.PodCost(pod, nil, nil)
	return corev1.PodSpec{
		Overhead: cost, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations,
		RuntimeClassName: pod.RuntimeClassName, PriorityClassName: pod.PriorityClassName,
	}
}
