package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
)

const (
	ebsDriver = "ebs.csi.aws.com"
	nvidiaGPU = "nvidia.com/gpu"
	// These are kube-scheduler's limits of EBS volumes, for instances on the Nitro system and for older ones.
	nitroVolumes, xenVolumes = 25, 39
)

type instance struct {
	cpus, mebibytes, gpus int64
	volumes               int32
}

func builtInInstances() map[string]instance {
	return map[string]instance{
		"t3.medium":  {2, 4096, 0, nitroVolumes},
		"m4.large":   {2, 8192, 0, xenVolumes},
		"m5.large":   {2, 8192, 0, nitroVolumes},
		"m5.xlarge":  {4, 16384, 0, nitroVolumes},
		"c5.2xlarge": {8, 16384, 0, nitroVolumes},
		"g5.xlarge":  {4, 16384, 1, nitroVolumes},
	}
}

// instanceType returns what is known of a type. That is its label, at the least, unless the name is empty.
func (p *planner) instanceType(name string) (t v1alpha1.NodeTemplate, isKnown bool) {
	if name == "" {
		return t, false
	}
	t.Labels, t.Allocatable, t.VolumeLimits = map[string]string{corev1.LabelInstanceTypeStable: name}, corev1.ResourceList{}, map[string]int32{}
	listed, isKnown := builtInInstances()[name]
	if isKnown {
		t.Allocatable = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(listed.cpus, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(listed.mebibytes<<20, resource.BinarySI),
		}
		if listed.gpus > 0 {
			t.Allocatable[nvidiaGPU] = *resource.NewQuantity(listed.gpus, resource.DecimalSI)
		}
		// In a cluster without the driver, no node would ever report it.
		if slices.ContainsFunc(p.state.Storage, namesEBSDriver) {
			t.VolumeLimits[ebsDriver] = listed.volumes
		}
	}
	// The oldest is the most likely to have reported all that it has.
	live := slices.IndexFunc(p.nodes, func(n *node) bool { return n.stage == ready && n.object.Labels[corev1.LabelInstanceTypeStable] == name })
	if p.AWSUseStaticInstanceList || live < 0 {
		return t, isKnown
	}
	sample := p.nodes[live]
	maps.Copy(t.Allocatable, sample.object.Status.Allocatable)
	if arch := sample.object.Labels[corev1.LabelArchStable]; arch != "" {
		t.Labels[corev1.LabelArchStable] = arch
	}
	for _, driver := range driversOf(sample.csi) {
		if driver.Name == ebsDriver && driver.Allocatable != nil && driver.Allocatable.Count != nil {
			t.VolumeLimits[ebsDriver] = *driver.Allocatable.Count
		}
	}
	return t, true
}

func namesEBSDriver(object metav1.Object) bool {
	switch object := object.(type) {
	case *storagev1.CSIDriver:
		return object.Name == ebsDriver
	case *storagev1.StorageClass:
		return object.Provisioner == ebsDriver
	}
	return false
}
