package workload

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Owners returns what a Workload is the work of: its controller, or else all its owners, as the Pods of a group.
// An owner beside a controller only has it collected as garbage.
func Owners(w metav1.Object) []metav1.OwnerReference {
	if controller := metav1.GetControllerOf(w); controller != nil {
		return []metav1.OwnerReference{*controller}
	}
	return w.GetOwnerReferences()
}
