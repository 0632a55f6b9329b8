package evaluator

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// Demand is what a Workload's admission costs: the admission itself, and all its pods.
type Demand []Part

// Part is the admission, or one set's pods together.
type Part struct {
	Resource schema.GroupResource
	Cost     Cost
	Unstated Unstated
}

// Defaults are the host's objects that fill in a Pod before a quota sees it.
type Defaults struct {
	// LimitRanges are those of the Pod's namespace.
	LimitRanges     []*corev1.LimitRange
	RuntimeClasses  []*nodev1.RuntimeClass
	PriorityClasses []*schedulingv1.PriorityClass
}

// Counts is the number of pods in each of a Workload's pod sets, in their order.
type Counts []int32

// AdmittedCounts are the pods that a Workload's admission still stands for.
func AdmittedCounts(w *kueue.Workload) Counts {
	counts := make(Counts, len(w.Spec.PodSets))
	for i := range w.Spec.PodSets {
		for _, assignment := range w.Status.Admission.PodSetAssignments {
			if assignment.Name == w.Spec.PodSets[i].Name {
				counts[i] = workload.PodsToRun(w, assignment)
			}
		}
	}
	return counts
}

// DemandOf prices that many pods of each of a Workload's sets.
func DemandOf(w *kueue.Workload, counts Counts, defaults Defaults) Demand {
	demand := Demand{{Resource: Workloads(), Cost: Cost{Usage: corev1.ResourceList{AdmittedWorkloads: number(1)}}}}
	for i, count := range counts {
		if count <= 0 {
			continue
		}
		pod := defaults.pod(&w.Spec.PodSets[i].Template.Spec)
		cost := For(Pods()).Cost(pod)
		for name, quantity := range cost.Usage {
			quantity = quantity.DeepCopy()
			quantity.Mul(int64(count))
			cost.Usage[name] = quantity
		}
		demand = append(demand, Part{Resource: Pods(), Cost: cost, Unstated: UnstatedBy(pod)})
	}
	return demand
}

// pod is what the host would make of a template.
func (d Defaults) pod(template *corev1.PodSpec) *corev1.Pod {
	var class *nodev1.RuntimeClass
	if i := slices.IndexFunc(d.RuntimeClasses, func(c *nodev1.RuntimeClass) bool { return c.Name == ptr.Deref(template.RuntimeClassName, "") }); i >= 0 {
		class = d.RuntimeClasses[i]
	}
	// The scheduler admits no Workload with a flaw.
	pod := new(corev1.Pod)
	pod.Spec, _ = workload.CompletePod(template, class, workload.Limits(d.LimitRanges))
	if whole := pod.Spec.Resources; whole != nil {
		// Queues charge the limit of a whole Pod in place of its request. The host does so only if no container has one.
		for name := range resourcehelpers.AggregateContainerRequests(pod, resourcehelpers.PodResourcesOptions{}) {
			if _, stated := template.Resources.Requests[name]; !stated && !isHugePages(name) {
				delete(whole.Requests, name)
			}
		}
	}
	pod.Spec.PriorityClassName = cmp.Or(template.PriorityClassName, d.priorityClass())
	return pod
}

// priorityClass is the lowest of the defaults, since a race can leave the host with several.
func (d Defaults) priorityClass() string {
	var lowest *schedulingv1.PriorityClass
	for _, class := range d.PriorityClasses {
		if class.GlobalDefault && (lowest == nil || class.Value < lowest.Value) {
			lowest = class
		}
	}
	if lowest == nil {
		return ""
	}
	return lowest.Name
}
