package attached

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
)

const (
	oracleDriver = "csi.example.com"
	ebsDriver    = "ebs.csi.aws.com"
	ebsPlugin    = "kubernetes.io/aws-ebs"
	oracleGPU    = "example.com/gpu"
)

// oracleCase is a small random cluster, and a probe that may or may not fit there. Its nodes have the label "case",
// so that one control plane holds all cases.
type oracleCase struct {
	*rand.Rand
	name string
	// objects has the Pods that are bound, and not the probe.
	objects []metav1.Object
	probe   *corev1.Pod
	// afterProbe is the claims that the probe will own, and waitingClaim one for which it needs a provisioner.
	afterProbe   []*corev1.PersistentVolumeClaim
	waitingClaim string

	nodes, claims []string
	serial        int
}

// oracleClasses are the same for all cases.
func oracleClasses() []metav1.Object {
	class := func(name, provisioner string) *storagev1.StorageClass {
		return &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
	}
	return []metav1.Object{class("csi", oracleDriver), class("ebs", ebsPlugin), &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: oracleDriver}}}
}

func newOracleCase(seed uint64) *oracleCase {
	c := &oracleCase{Rand: rand.New(rand.NewPCG(seed, 0)), name: fmt.Sprint("c", seed)}
	// A case that is about volumes is roomy in all else, or it would rarely get as far.
	aboutVolumes := c.oneIn(2)
	for range 1 + c.IntN(2) {
		node := c.addNode(aboutVolumes)
		for range c.IntN(3) {
			c.addResident(node, aboutVolumes)
		}
	}
	c.probe = &corev1.Pod{ObjectMeta: c.meta("probe", metav1.NamespaceDefault), Spec: c.podSpec(aboutVolumes)}
	c.probe.Spec.NodeSelector = map[string]string{"case": c.name}
	if aboutVolumes {
		c.giveProbeVolumes()
	} else {
		c.giveProbePreferences()
	}
	return c
}

func (c *oracleCase) oneIn(n int) bool { return c.IntN(n) == 0 }

func oneOf[T any](c *oracleCase, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *oracleCase) meta(kind, namespace string) metav1.ObjectMeta {
	c.serial++
	return metav1.ObjectMeta{Name: fmt.Sprintf("%s-%s%d", c.name, kind, c.serial), Namespace: namespace}
}

func (c *oracleCase) quantity(choices ...string) resource.Quantity {
	return resource.MustParse(oneOf(c, choices...))
}

func (c *oracleCase) addNode(aboutVolumes bool) string {
	node := &corev1.Node{ObjectMeta: c.meta("node", "")}
	node.Labels = map[string]string{"case": c.name, "zone": oneOf(c, "1", "2")}
	node.Status.Allocatable = corev1.ResourceList{
		"cpu": c.quantity("2", "4", "6"), "memory": c.quantity("2Gi", "8Gi"), "pods": c.quantity("2", "9", "9"), oracleGPU: c.quantity("0", "1", "2"),
	}
	c.objects, c.nodes = append(c.objects, node), append(c.nodes, node.Name)
	if aboutVolumes {
		node.Status.Allocatable["pods"] = c.quantity("9")
		c.addCSINode(node.Name)
		return node.Name
	}
	node.Spec.Unschedulable = c.oneIn(7)
	if c.oneIn(3) {
		effect := oneOf(c, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
		node.Spec.Taints = []corev1.Taint{{Key: "k", Value: oneOf(c, "a", "b"), Effect: effect}}
	}
	if c.oneIn(10) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}}
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	return node.Name
}

func (c *oracleCase) addCSINode(name string) {
	node := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, driver := range []string{oracleDriver, ebsDriver} {
		entry := storagev1.CSINodeDriver{Name: driver, NodeID: name}
		if !c.oneIn(10) {
			entry.Allocatable = &storagev1.VolumeNodeResources{Count: new(1 + c.Int32N(2))}
		}
		if !c.oneIn(12) {
			node.Spec.Drivers = append(node.Spec.Drivers, entry)
		}
	}
	if c.oneIn(2) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, corev1.MigratedPluginsAnnotationKey, ebsPlugin)
	}
	c.objects = append(c.objects, node)
	if c.oneIn(3) {
		c.claims = append(c.claims, c.addBoundClaim(name))
	}
}

func (c *oracleCase) podSpec(isSmall bool) corev1.PodSpec {
	container := func(name string) corev1.Container {
		amounts := corev1.ResourceList{"cpu": c.quantity("0", "500m", "1", "2"), "memory": c.quantity("0", "512Mi", "1Gi")}
		container := corev1.Container{Name: name, Image: "none", Resources: corev1.ResourceRequirements{Requests: amounts}}
		if c.oneIn(4) {
			amounts[oracleGPU] = c.quantity("0", "1")
			container.Resources = corev1.ResourceRequirements{Limits: amounts}
		}
		return container
	}
	if isSmall {
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}}
	}
	spec := corev1.PodSpec{Containers: []corev1.Container{container("main")}, HostNetwork: c.oneIn(8)}
	withPort := &spec.Containers[0]
	if c.oneIn(3) {
		spec.InitContainers = []corev1.Container{container("init")}
		if withPort = &spec.InitContainers[0]; c.oneIn(2) {
			withPort.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
	} else if c.oneIn(6) {
		spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": c.quantity("2", "3")}}
	}
	if !c.oneIn(3) {
		withPort.Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: oneOf[int32](c, 0, 80, 80, 80),
			Protocol: oneOf(c, "", "", corev1.ProtocolTCP, corev1.ProtocolUDP), HostIP: oneOf(c, "", "", "127.0.0.1", "127.0.0.2"),
		}}
	}
	return spec
}

func (c *oracleCase) addResident(node string, aboutVolumes bool) {
	pod := &corev1.Pod{ObjectMeta: c.meta("pod", metav1.NamespaceDefault), Spec: c.podSpec(aboutVolumes)}
	if pod.Spec.NodeName = node; c.oneIn(8) {
		pod.Status.Phase = corev1.PodSucceeded
	}
	switch {
	case !aboutVolumes:
	case c.oneIn(4):
		c.mountDisk(pod)
	case c.oneIn(5):
		c.mountClaim(pod, c.addWaitingClaim())
	default:
		c.claims = append(c.claims, c.addBoundClaim(oneOf(c, node, "")))
		c.mountClaim(pod, c.claims[len(c.claims)-1])
	}
	c.objects = append(c.objects, pod)
}

func (c *oracleCase) giveProbePreferences() {
	spec := &c.probe.Spec
	if c.oneIn(2) {
		spec.Tolerations = []corev1.Toleration{oneOf(c,
			corev1.Toleration{Key: "k", Value: "a"}, corev1.Toleration{Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: "k", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists},
		)}
	}
	switch c.IntN(6) {
	case 0:
		spec.NodeSelector["zone"] = "1"
	case 1, 2:
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: c.zoneSelector()}}
	case 3:
		named := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: oneOf(c, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: c.nodes[:1]}
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{named}}},
		}}}
	}
}

func (c *oracleCase) zoneSelector() *corev1.NodeSelector {
	operator := oneOf(c, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpGt)
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: operator, Values: []string{"1"}}},
	}}}
}

func (c *oracleCase) giveProbeVolumes() {
	for range 1 + c.IntN(2) {
		switch kind := c.IntN(20); {
		case kind < 5 && len(c.claims) > 0:
			c.mountClaim(c.probe, oneOf(c, c.claims...))
		case kind < 8:
			c.mountDisk(c.probe)
		case kind < 11:
			c.waitingClaim = c.addWaitingClaim()
			c.mountClaim(c.probe, c.waitingClaim)
		case kind < 14:
			c.giveProbeEphemeralVolume()
		case kind < 15:
			c.mountClaim(c.probe, "missing")
		default:
			c.mountClaim(c.probe, c.addBoundClaim(""))
		}
	}
}

// giveProbeEphemeralVolume also does the work of the ephemeral volume controller and of a provisioner.
func (c *oracleCase) giveProbeEphemeralVolume() {
	claim, volume := c.claim("csi"), c.volume(corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: oracleDriver}})
	name := c.mount(c.probe, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}}})
	claim.Name = c.probe.Name + "-" + name
	bindClaim(claim, volume)
	c.objects, c.afterProbe = append(c.objects, volume), append(c.afterProbe, claim)
}

func (c *oracleCase) mount(pod *corev1.Pod, source corev1.VolumeSource) (name string) {
	name = fmt.Sprint("v", len(pod.Spec.Volumes))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	return name
}

func (c *oracleCase) mountClaim(pod *corev1.Pod, name string) {
	c.mount(pod, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

// mountDisk never shares a disk, which kube-scheduler's VolumeRestrictions would refuse, and Sluice has no such plugin.
func (c *oracleCase) mountDisk(pod *corev1.Pod) {
	c.mount(pod, corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: c.meta("disk", "").Name}})
}

func (c *oracleCase) claim(class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: c.meta("claim", metav1.NamespaceDefault), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: c.quantity("1Gi")}},
	}}
}

func (c *oracleCase) volume(source corev1.PersistentVolumeSource) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: c.meta("pv", ""), Spec: corev1.PersistentVolumeSpec{
		PersistentVolumeSource: source, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Capacity: corev1.ResourceList{corev1.ResourceStorage: c.quantity("1Gi")},
	}}
	if source.CSI != nil {
		source.CSI.VolumeHandle = volume.Name
	} else {
		source.AWSElasticBlockStore.VolumeID = volume.Name
	}
	return volume
}

func bindClaim(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) {
	claim.Spec.VolumeName = volume.Name
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
}

func (c *oracleCase) addWaitingClaim() string {
	claim := c.claim(oneOf(c, "csi", "ebs"))
	c.objects = append(c.objects, claim)
	return claim.Name
}

// addBoundClaim attaches the volume to a node, unless that is empty.
func (c *oracleCase) addBoundClaim(node string) string {
	driver := oneOf(c, oracleDriver, oracleDriver, ebsDriver)
	source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver}}
	if driver == ebsDriver && c.oneIn(2) {
		source = corev1.PersistentVolumeSource{AWSElasticBlockStore: new(corev1.AWSElasticBlockStoreVolumeSource)}
	}
	claim, volume := c.claim(""), c.volume(source)
	if bindClaim(claim, volume); c.oneIn(3) {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: c.zoneSelector()}
	}
	if c.objects = append(c.objects, claim); !c.oneIn(20) {
		c.objects = append(c.objects, volume)
	}
	if node != "" {
		c.objects = append(c.objects, &storagev1.VolumeAttachment{ObjectMeta: c.meta("attachment", ""), Spec: storagev1.VolumeAttachmentSpec{
			Attacher: driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name},
		}})
	}
	return claim.Name
}
