package pod

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// roleOf names the pod set that a Pod of a group belongs to. Its author may have chosen that name, so it proves
// nothing about what the Pod needs.
func roleOf(pod *corev1.Pod) kueue.PodSetReference {
	if role, found := pod.Annotations[roleAnnotation]; found {
		return kueue.NewPodSetReference(role)
	}
	return kueue.PodSetReference(roleHash(&pod.Spec))
}

// roleHash is equal to Kueue's, so that a replacement finds its place in a migrated group.
func roleHash(spec *corev1.PodSpec) string {
	type object = map[string]any
	containers := func(all []corev1.Container) (shapes []object) {
		for i := range all {
			shapes = append(shapes, object{"resources": object{"requests": all[i].Resources.Requests}, "ports": all[i].Ports})
		}
		return shapes
	}
	shape := object{
		"containers": containers(spec.Containers), "initContainers": containers(spec.InitContainers),
		"overhead": spec.Overhead, "resourceClaims": spec.ResourceClaims, "runtimeClassName": spec.RuntimeClassName,
		"nodeSelector": spec.NodeSelector, "affinity": spec.Affinity, "tolerations": spec.Tolerations,
		"topologySpreadConstraints": spec.TopologySpreadConstraints, "priority": spec.Priority,
	}
	if spec.Resources != nil {
		shape["resources"] = spec.Resources.Requests
	}
	text, err := json.Marshal(object{"spec": shape})
	if err != nil {
		panic(err) // No value of these types fails to encode.
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:4])
}

// costsMore reports whether a pod requests more of any resource than another.
func costsMore(spec, other *corev1.PodSpec) bool {
	bounds := requests(other)
	for name, quantity := range requests(spec) {
		if quantity.Cmp(bounds[name]) > 0 {
			return true
		}
	}
	return false
}

func requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := corev1.Pod{Spec: *spec}
	pod.Spec.Resources = spec.Resources.DeepCopy() // The sum is made in place on it.
	return resourcehelpers.PodRequests(&pod, resourcehelpers.PodResourcesOptions{})
}

func podSetOf(pod *corev1.Pod, name kueue.PodSetReference, count int32) kueue.PodSet {
	set := kueue.PodSet{Name: name, Count: count, Template: corev1.PodTemplateSpec{Spec: *pod.Spec.DeepCopy()}}
	set.Template.Annotations = workload.TopologyAnnotations(pod.Annotations)
	set.Template.Spec.NodeName, set.Template.Spec.EphemeralContainers = "", nil
	return set
}
