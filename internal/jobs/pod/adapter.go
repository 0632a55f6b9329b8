// Package pod is the adapter for plain Pods and for groups of Pods that share a Workload.
//
// A Pod is held by a scheduling gate, which cannot be put back. So it is stopped by deletion, and a group goes on
// with the Pods that its user creates in place of the lost ones.
package pod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/jobs"
)

// groupPrefix begins the name of a job that is a group. No Pod's name has a slash.
const groupPrefix = "group/"

// Adapter implements jobs.Queuer.
type Adapter struct {
	Clock clock.PassiveClock
	// JobsAreQueued means that a Job's Pods may be covered by its Workload.
	JobsAreQueued bool
}

var _ jobs.Queuer = Adapter{}

// Kind implements jobs.Adapter.
func (a Adapter) Kind() jobs.Kind {
	return jobs.Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod"), Framework: "pod", Resource: "pods",
		Marker: jobs.ManagedLabel + "=true", MatchConditions: a.matchConditions(), Subresources: []string{"resize", "status"}, Childless: true,
	}
}

// New implements jobs.Adapter.
func (Adapter) New() jobs.Object { return new(corev1.Pod) }

// Prepare implements jobs.Adapter. The host refuses a gated Pod that names its node.
func (a Adapter) Prepare(object, old jobs.Object) {
	if old != nil {
		return
	}
	pod := object.(*corev1.Pod)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, jobs.ManagedLabel, "true")
	a.Hold(pod)
	if !metav1.HasAnnotation(pod.ObjectMeta, jobs.ParentAnnotation) && !slices.Contains(pod.Finalizers, jobs.PodFinalizer) {
		pod.Finalizers = append(pod.Finalizers, jobs.PodFinalizer)
	}
}

// Hold implements jobs.Holder.
func (Adapter) Hold(object jobs.Object) {
	pod := object.(*corev1.Pod)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, roleAnnotation, string(roleOf(pod)))
	if !isGated(pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: jobs.SchedulingGate})
	}
}

// Held implements jobs.Queuer.
func (Adapter) Held(object jobs.Object) bool { return isGated(object.(*corev1.Pod)) }

// ListWatch implements jobs.Queuer.
func (Adapter) ListWatch(h *host.Host, namespace string) *cache.ListWatch {
	return inform.ListWatch(h.Client.CoreV1().Pods(namespace))
}

// NameOf implements jobs.Queuer.
func (Adapter) NameOf(object jobs.Object) string {
	if name := object.GetLabels()[groupLabel]; name != "" {
		return groupPrefix + name
	}
	return object.GetName()
}

// NameFor implements jobs.Queuer.
func (Adapter) NameFor(w *kueue.Workload, owner metav1.OwnerReference) string {
	if metav1.GetControllerOfNoCopy(w) == nil {
		return groupPrefix + w.Name
	}
	return owner.Name
}

// Select implements jobs.Queuer.
func (Adapter) Select(name string) metav1.ListOptions {
	if name, isGroup := strings.CutPrefix(name, groupPrefix); isGroup {
		return metav1.ListOptions{LabelSelector: groupLabel + "=" + name}
	}
	return metav1.ListOptions{LabelSelector: "!" + groupLabel, FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

// Job implements jobs.Queuer.
func (a Adapter) Job(objects []jobs.Object, w *kueue.Workload) jobs.Job {
	now, pods := a.Clock.Now(), make(members, len(objects))
	for i, object := range objects {
		pods[i] = memberAt(object.(*corev1.Pod), now)
	}
	if pods[0].Labels[groupLabel] == "" {
		return single{pod: pods[0], now: now}
	}
	return newGroup(pods, w, now)
}
