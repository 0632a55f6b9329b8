// Package serving has the adapters for StatefulSets and LeaderWorkerSets. Neither can be suspended, so their Pods are
// gated, and queued in groups: one for a StatefulSet, and one for each replica of a LeaderWorkerSet.
package serving

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
	"sluice.dev/sluice/internal/workload"
)

type path = description.Path

func contentOf(object jobs.Object) map[string]any { return object.(*unstructured.Unstructured).Object }

// groupName is Kueue's wherever that fits in a label.
func groupName(kind jobs.Kind, name string, parent jobs.Object) string {
	return jobs.WorkloadName(kind.GroupKind(), name, parent.GetUID(), validation.LabelValueMaxLength)
}

// number is for a field that the host has defaulted, or has yet to.
func number(object jobs.Object, at path, byDefault int32) int32 {
	if n, ok := at.In(contentOf(object)).(int64); ok {
		return int32(n)
	}
	return byDefault
}

// mark sets a label or an annotation in a template, if there is one.
func mark(object jobs.Object, template path, marks, key, value string) {
	if t := template.Object(contentOf(object)); t != nil {
		// This fails for metadata that is no object, which the host refuses.
		_ = unstructured.SetNestedField(t, value, "metadata", marks, key)
	}
}

// validate has the rules that both kinds share. A group's Workload is made once, so nothing may change that is in it.
func validate(kind jobs.Kind, object, old jobs.Object, templates ...path) (errs field.ErrorList) {
	labels := field.NewPath("metadata", "labels")
	changes := func(label string) bool { return old == nil || object.GetLabels()[label] != old.GetLabels()[label] }
	for _, label := range []string{jobs.MaxExecTimeLabel, jobs.PrebuiltLabel} {
		if object.GetLabels()[label] != "" && changes(label) {
			errs = append(errs, field.Forbidden(labels.Key(label), "has no meaning on a "+kind.Kind))
		}
	}
	hasPods := old != nil && parentIn(old, templates[0]) == kind.Framework && number(old, "spec.replicas", 1)+number(old, "status.replicas", 0) > 0
	const atZero = "can change only while the replicas are 0, and all Pods are gone"
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if hasPods && changes(label) || old != nil && label == jobs.QueueLabel && changes(label) && object.GetLabels()[label] == "" {
			errs = append(errs, field.Forbidden(labels.Key(label), "cannot be removed, and "+atZero))
		}
	}
	for _, template := range templates {
		var now, before corev1.PodTemplateSpec
		at := field.NewPath(string(template))
		switch err := template.Decode(contentOf(object), &now); {
		case err != nil:
			errs = append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
		case now.Spec.NodeName != "":
			errs = append(errs, field.Forbidden(at.Child("spec", "nodeName"), "a Pod that names its node cannot wait in a queue; use a node selector"))
		case hasPods && (template.Decode(contentOf(old), &before) != nil || !equality.Semantic.DeepEqual(demands(&now.Spec), demands(&before.Spec))):
			errs = append(errs, field.Forbidden(at.Child("spec"), "the requests of its Pods, and where they may run, "+atZero))
		}
	}
	if hasPods && parentIn(object, templates[0]) != kind.Framework {
		errs = append(errs, field.Forbidden(field.NewPath(string(templates[0]), "metadata", "annotations").Key(jobs.ParentAnnotation), "cannot change"))
	}
	return errs
}

func parentIn(object jobs.Object, template path) string {
	name, _ := (template + ".metadata.annotations").Object(contentOf(object))[jobs.ParentAnnotation].(string)
	return name
}

// demands is what an admission depends on.
func demands(pod *corev1.PodSpec) corev1.PodSpec {
	cost, _ := workload.PodCost(pod, nil, nil)
	return corev1.PodSpec{
		Overhead: cost, NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Tolerations: pod.Tolerations,
		RuntimeClassName: pod.RuntimeClassName, PriorityClassName: pod.PriorityClassName,
	}
}

// addClaims gives a pod a disk of its own for each of its parent's claim templates, so that node fit counts them.
func addClaims(pod *corev1.PodSpec, parent jobs.Object, at path) error {
	var claims []corev1.PersistentVolumeClaim
	err := at.Decode(contentOf(parent), &claims)
	for _, claim := range claims {
		pod.Volumes = append(slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
			Name:         claim.Name,
			VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}}},
		})
	}
	return err
}
