package plan

import (
	"maps"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/amount"
)

// shape is a Pod with only what decides where it fits, encoded. Pods that are alike have equal shapes and share one
// copy, so a plan looks at each shape once, and a Pod costs little to keep.
type shape struct{ encoded unique.Handle[string] }

func shapeOf(namespace string, podLabels map[string]string, spec *corev1.PodSpec, requests corev1.ResourceList) shape {
	main := corev1.Container{Resources: corev1.ResourceRequirements{Requests: requests}}
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, container := range append(sidecars, spec.Containers...) {
		for _, port := range container.Ports {
			if spec.HostNetwork || port.HostPort > 0 {
				main.Ports = append(main.Ports, port)
			}
		}
	}
	pod := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: maps.Clone(podLabels)},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{main}, HostNetwork: spec.HostNetwork,
			NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		},
	}
	for _, ownToEachPod := range []string{batchv1.JobCompletionIndexAnnotation, appsv1.PodIndexLabel, appsv1.StatefulSetPodNameLabel} {
		delete(pod.Labels, ownToEachPod)
	}
	for _, v := range spec.Volumes {
		if v.Projected == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.EmptyDir == nil && v.HostPath == nil {
			pod.Spec.Volumes = append(pod.Spec.Volumes, v)
		}
	}
	// Generated code that writes to a buffer of the right size does not fail. It sorts the keys of maps.
	encoded, _ := pod.Marshal()
	return shape{unique.Make(string(encoded))}
}

func (s shape) decode() (_ *corev1.Pod, requests corev1.ResourceList) {
	pod := new(corev1.Pod)
	_ = pod.Unmarshal([]byte(s.encoded.Value())) // shapeOf has encoded it.
	return pod, pod.Spec.Containers[0].Resources.Requests
}

// size is the resources that utilization and waste are about, in their smallest units.
type size struct{ cpu, memory, gpus int64 }

func sizeOf(resources corev1.ResourceList) (s size) {
	for name, quantity := range resources {
		switch units, _ := amount.Units(name, quantity); {
		case name == corev1.ResourceCPU:
			s.cpu = units
		case name == corev1.ResourceMemory:
			s.memory = units
		case strings.HasSuffix(string(name), "/gpu"):
			s.gpus += units
		}
	}
	return s
}

func (s size) plus(other size, times int32) size {
	n := int64(times)
	return size{s.cpu + n*other.cpu, s.memory + n*other.memory, s.gpus + n*other.gpus}
}

// exceeds takes what is free, which is negative on a node that has been overfilled.
func (s size) exceeds(free size) bool {
	return s.cpu > max(free.cpu, 0) || s.memory > max(free.memory, 0) || s.gpus > max(free.gpus, 0)
}
