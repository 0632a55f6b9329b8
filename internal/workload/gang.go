package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Kueue's labels on a Pod.
const (
	// PodSetLabel names the set that a Pod was admitted in.
	PodSetLabel = "kueue.x-k8s.io/podset"
	// ManagedLabel is "true" on a Pod that is queued itself, and GroupLabel then names its group, if it has one.
	ManagedLabel = "kueue.x-k8s.io/managed"
	GroupLabel   = "kueue.x-k8s.io/pod-group-name"
	// PrebuiltLabel names a Workload that was made before its job.
	PrebuiltLabel = "kueue.x-k8s.io/prebuilt-workload-name"
)

// Gang ties Pods to the Workload that they were admitted as, within a namespace. It stands for the Workload's
// name or for its owner's UID.
type Gang string

const namedGangPrefix = "workload/"

// IsNamed is false if the gang goes by an owner.
func (g Gang) IsNamed() bool { return strings.HasPrefix(string(g), namedGangPrefix) }

// GangOf is empty for a Pod that no Workload can stand for.
func GangOf(pod *corev1.Pod) Gang {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case pod.Labels[ManagedLabel] == "true" && pod.Labels[GroupLabel] != "":
		return Gang(namedGangPrefix + pod.Labels[GroupLabel])
	case pod.Labels[ManagedLabel] == "true" && pod.Labels[PrebuiltLabel] != "":
		return Gang(namedGangPrefix + pod.Labels[PrebuiltLabel])
	case pod.Labels[ManagedLabel] == "true":
		return Gang(pod.UID)
	case pod.Annotations[kueue.WorkloadAnnotation] != "":
		return Gang(namedGangPrefix + pod.Annotations[kueue.WorkloadAnnotation])
	case owner != nil:
		return Gang(owner.UID)
	}
	return ""
}

// GangsOf returns those that a Workload's Pods may be in: that of its name, and then that of its owner.
func GangsOf(w *kueue.Workload) []Gang {
	gangs := []Gang{Gang(namedGangPrefix + w.Name)}
	if owner := metav1.GetControllerOfNoCopy(w); owner != nil {
		gangs = append(gangs, Gang(owner.UID))
	}
	return gangs
}
