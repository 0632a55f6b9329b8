package evaluator

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// classInfix stands between a storage class and what is limited of it.
const classInfix = ".storageclass.storage.k8s.io/"

func isClaimName(name corev1.ResourceName) bool {
	if _, ofClass, found := strings.Cut(string(name), classInfix); found {
		name = corev1.ResourceName(ofClass)
	}
	return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
}

func claimCost(claim *corev1.PersistentVolumeClaim) Cost {
	plain := corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: number(1)}
	if size, requested := claim.Spec.Resources.Requests[corev1.ResourceStorage]; requested {
		// An expansion that has begun is paid for, even if the request has been lowered since.
		if allocated := claim.Status.AllocatedResources[corev1.ResourceStorage]; allocated.Cmp(size) > 0 {
			size = allocated
		}
		size = size.DeepCopy()
		size.RoundUp(0)
		plain[corev1.ResourceRequestsStorage] = size
	}
	usage := plain.DeepCopy()
	if class := volume.GetPersistentVolumeClaimClass(claim); class != "" {
		for name, quantity := range plain {
			usage[corev1.ResourceName(class+classInfix)+name] = quantity
		}
	}
	return Cost{Usage: usage, ClassScope: corev1.ResourceQuotaScopeVolumeAttributesClass, Classes: classes(
		ptr.Deref(claim.Spec.VolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	)}
}
