// Package serving has the adapters for Deployments, StatefulSets and LeaderWorkerSets. None can be suspended, so their
// Pods are gated. A Deployment's are queued one by one, and the others in groups: one for a StatefulSet, and one for each
// replica of a LeaderWorkerSet.
package serving

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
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

func parentIn(object jobs.Object, template path) string {
	name, _ := (template + ".metadata.annotations").Object(contentOf(object))[jobs.ParentAnnotation].(string)
	return name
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
