package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

// The annotations are the upstream autoscaler's, which users' manifests already have.
const (
	scaleUpDelayAnnotation      = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	safeToEvictAnnotation       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeVolumesAnnotation       = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	scaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// Pod is what a plan needs of one. It does not change.
type Pod struct {
	types.NamespacedName
	UID types.UID
	// Node is empty for a Pod that is not bound.
	Node string
	// IsUnschedulable is kube-scheduler's word.
	IsUnschedulable bool

	identity
	shape shape
	size  size
	// bound is nil unless it takes room on a node.
	bound *nodefit.Pod

	created time.Time
	// deleted is when its grace period ends. It is zero unless it is being deleted.
	deleted      time.Time
	graceSeconds int64
	scaleUpDelay time.Duration
	nominated    string

	owner     types.UID
	ownerKind string
	isMirror  bool
	gang      workload.Gang
	// isQueued says that it bears the marks of a Workload's Pod. request is the ProvisioningRequest that it consumes.
	isQueued bool
	request  string

	safeToEvict, localVolume, unjudgedRule string
}

// NewPod takes one that has not ended.
func NewPod(pod *corev1.Pod) *Pod {
	requests := resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})
	p := &Pod{
		NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, UID: pod.UID, Node: pod.Spec.NodeName,
		identity: identityOf(pod), shape: shapeOf(pod.Namespace, pod.Labels, &pod.Spec, requests), size: sizeOf(requests), bound: nodefit.NewPod(pod),
		created: pod.CreationTimestamp.Time, deleted: ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time,
		graceSeconds: ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds),
		nominated:    pod.Status.NominatedNodeName,
		isMirror:     metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey),
		gang:         workload.GangOf(pod), request: pod.Annotations[provisioning.ConsumeAnnotation],
		isQueued:    pod.Labels[workload.PodSetLabel] != "" || pod.Annotations[kueue.WorkloadAnnotation] != "",
		safeToEvict: pod.Annotations[safeToEvictAnnotation], localVolume: localVolumeOf(pod), unjudgedRule: unjudgedRule(&pod.Spec),
	}
	// One that cannot be read lengthens nothing.
	p.scaleUpDelay, _ = time.ParseDuration(pod.Annotations[scaleUpDelayAnnotation])
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.owner, p.ownerKind = owner.UID, owner.Kind
	}
	p.IsUnschedulable = p.Node == "" && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
	})
	return p
}

// localVolumeOf names the first volume whose data would be lost with the node, and is not declared expendable.
func localVolumeOf(pod *corev1.Pod) string {
	expendable := strings.Split(strings.ReplaceAll(pod.Annotations[safeVolumesAnnotation], " ", ""), ",")
	for _, v := range pod.Spec.Volumes {
		isLocal := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		if isLocal && !slices.Contains(expendable, v.Name) {
			return v.Name
		}
	}
	return ""
}

func (p *Pod) isDaemon() bool { return p.ownerKind == "DaemonSet" }

func (p *Pod) isTerminating() bool { return !p.deleted.IsZero() }

// isDemand reports whether nodes may be added for the Pod. One that consumes a request has had its nodes.
func (p *Pod) isDemand() bool {
	return p.IsUnschedulable && p.request == "" && !p.isDaemon() && !p.isTerminating()
}

// Occupies reports whether a Pod has to be gone before its node is.
func (p *Pod) Occupies(now time.Time) bool { return p.occupies(&clock{now: now}) }

func (p *Pod) occupies(c *clock) bool {
	return p.bound != nil && !p.isMirror && !p.isDaemon() && !p.isOverdue(c)
}

// isOverdue is for a Pod that should have ended long ago, as on a node that is down.
func (p *Pod) isOverdue(c *clock) bool {
	return p.isTerminating() && c.hasReached(p.deleted.Add(terminationSlack))
}

func comparePods(a, b *Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// DaemonSet is what a plan needs of one.
type DaemonSet struct {
	uid   types.UID
	shape shape
}

// NewDaemonSet returns the pod that each suitable node gets.
func NewDaemonSet(set *appsv1.DaemonSet) *DaemonSet {
	template := &set.Spec.Template
	requests, _ := workload.PodCost(&template.Spec, nil, nil)
	return &DaemonSet{uid: set.UID, shape: shapeOf(set.Namespace, template.Labels, &template.Spec, requests)}
}
