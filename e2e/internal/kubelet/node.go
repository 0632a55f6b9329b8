package kubelet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// syncNode makes a Node ready, and roomy unless it was created with a capacity. It also lifts the taint of a new Node,
// so that the control plane needs no node lifecycle controller, and the Node no heartbeat.
func (k *Kubelet) syncNode(ctx context.Context, name cache.ObjectName) error {
	node, err := k.nodes.Get(name.Name)
	if err != nil {
		return err
	}
	node = node.DeepCopy()
	notReady := func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }
	switch {
	case len(node.Status.Conditions) == 0:
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
		if len(node.Status.Capacity) == 0 {
			node.Status.Capacity = corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("10k"), corev1.ResourceMemory: resource.MustParse("10Ti"), corev1.ResourcePods: resource.MustParse("10k"),
			}
		}
		_, err = k.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	case slices.ContainsFunc(node.Spec.Taints, notReady):
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, notReady)
		_, err = k.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	}
	return err
}
