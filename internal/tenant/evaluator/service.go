package evaluator

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func isServiceName(name corev1.ResourceName) bool {
	return name == corev1.ResourceServices || name == corev1.ResourceServicesNodePorts || name == corev1.ResourceServicesLoadBalancers
}

func serviceCost(service *corev1.Service) Cost {
	usage := corev1.ResourceList{corev1.ResourceServices: number(1)}
	isBalancer := service.Spec.Type == corev1.ServiceTypeLoadBalancer
	if isBalancer {
		usage[corev1.ResourceServicesLoadBalancers] = number(1)
	}
	if isBalancer || service.Spec.Type == corev1.ServiceTypeNodePort {
		allocates, ports := !isBalancer || ptr.Deref(service.Spec.AllocateLoadBalancerNodePorts, true), 0
		for _, port := range service.Spec.Ports {
			if allocates || port.NodePort != 0 {
				ports++
			}
		}
		usage[corev1.ResourceServicesNodePorts] = number(ports)
	}
	return Cost{Usage: usage}
}
