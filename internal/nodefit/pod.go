package nodefit

import (
	"cmp"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/ephemeral"

	"sluice.dev/sluice/internal/amount"
)

// Pod is what is kept of a Pod that takes room on a node. It must not change once a Cluster has it.
type Pod struct {
	types.NamespacedName
	// Workload and PodSet name what the Pod runs for, in its namespace, if anything. They are the caller's to fill
	// in. Where the Workload has only one pod set, PodSet is not looked at.
	Workload, PodSet string

	node      string
	isLeaving bool
	needs     needs
}

// NewPod returns nil for a Pod that takes no room, since it is not bound or has ended.
func NewPod(pod *corev1.Pod) *Pod {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	// During a resize, a pod takes the greater of what it has and what it asks for.
	requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
	ownClaim := func(volume *corev1.Volume) storageKey {
		return claimKey(pod.Namespace, ephemeral.VolumeClaimName(pod, volume))
	}
	return &Pod{
		NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name},
		node:           pod.Spec.NodeName,
		isLeaving:      pod.DeletionTimestamp != nil,
		needs:          needsOf(pod, requests, ownClaim),
	}
}

// SetPod adds or replaces a Pod.
func (c *Cluster) SetPod(pod *Pod) {
	old := c.pods[pod.NamespacedName]
	if old == nil || old.node != pod.node || old.Workload != pod.Workload || old.PodSet != pod.PodSet || !old.needs.equal(&pod.needs) {
		c.DeletePod(pod.NamespacedName)
		n := c.node(pod.node)
		c.pods[pod.NamespacedName] = pod
		n.pods = append(n.pods, pod)
		c.occupy(n, &pod.needs, 1)
		c.join(pod, n)
		c.crowd(n)
	}
	if !pod.isLeaving {
		c.leaving.Delete(pod.NamespacedName)
	} else if !c.leaving.Has(pod.NamespacedName) {
		c.leaving.Insert(pod.NamespacedName)
		c.untaken.addNode(c.nodes[pod.node], roomLater)
	}
}

// DeletePod forgets a Pod that is gone or has ended, if it was known.
func (c *Cluster) DeletePod(key types.NamespacedName) {
	pod := c.pods[key]
	if pod == nil {
		return
	}
	n := c.nodes[pod.node]
	delete(c.pods, key)
	c.leaving.Delete(key)
	n.pods = slices.DeleteFunc(n.pods, func(other *Pod) bool { return other == pod })
	c.occupy(n, &pod.needs, -1)
	c.part(pod)
	c.loosen(n)
	c.forgetIfUnused(n)
}

// needs is what one pod takes of a node.
type needs struct {
	// requests is by name, has no zeros, and includes one of "pods".
	requests []request
	ports    []hostPort
	// inline is the disks that the pod names itself, and sources the storage objects that lead to its other volumes.
	inline  []volume
	sources []storageKey
}

type request struct {
	name  resourceName
	units int64
}

type hostPort struct {
	address  string
	protocol corev1.Protocol
	number   int32
}

const anyAddress = "0.0.0.0"

func (p hostPort) clashesWith(other hostPort) bool {
	return p.number == other.number && p.protocol == other.protocol &&
		(p.address == other.address || p.address == anyAddress || other.address == anyAddress)
}

func (n *needs) equal(other *needs) bool {
	return slices.Equal(n.requests, other.requests) && slices.Equal(n.ports, other.ports) &&
		slices.Equal(n.inline, other.inline) && slices.Equal(n.sources, other.sources)
}

// needsOf asks ephemeralSource about a generic ephemeral volume, which has a claim only once its pod exists.
func needsOf(pod *corev1.Pod, requests corev1.ResourceList, ephemeralSource func(*corev1.Volume) storageKey) needs {
	n := needs{requests: requestsOf(requests, request{unique.Make(corev1.ResourcePods), 1}), ports: hostPortsOf(&pod.Spec)}
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			n.sources = append(n.sources, claimKey(pod.Namespace, v.PersistentVolumeClaim.ClaimName))
		case v.Ephemeral != nil:
			n.sources = append(n.sources, ephemeralSource(v))
		default:
			if disk := inlineVolume(v, pod.Namespace); disk != (volume{}) {
				n.inline = append(n.inline, disk)
			}
		}
	}
	return n
}

// requestsOf converts a list. What is in fixed overrides it.
func requestsOf(list corev1.ResourceList, fixed ...request) []request {
	requests := append(make([]request, 0, len(list)+len(fixed)), fixed...)
	for name, quantity := range list {
		r := request{name: unique.Make(name)}
		if quantity.Sign() > 0 && !slices.ContainsFunc(fixed, func(f request) bool { return f.name == r.name }) {
			r.units, _ = amount.Units(name, quantity)
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.name.Value(), b.name.Value()) })
	return requests
}

// hostPortsOf fills in the defaults that a template lacks.
func hostPortsOf(spec *corev1.PodSpec) (ports []hostPort) {
	add := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if spec.HostNetwork && port.HostPort == 0 {
				port.HostPort = port.ContainerPort
			}
			if port.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(port.HostIP, anyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort})
			}
		}
	}
	for i := range spec.InitContainers {
		// Only a sidecar keeps its port.
		if c := &spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}
