package survey

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
)

// tally is what one object adds to a summary.
type tally struct {
	namespace, name string
	// offers is nil for a Node or a queue that takes no new work.
	offers, takes corev1.ResourceList
	// node is the one to which a Pod is bound.
	node string
}

// GetObjectMeta is how an informer names a tally.
func (t *tally) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: t.namespace, Name: t.name}
}

func (t *tally) equal(other *tally) bool {
	return t.node == other.node && quota.Equals(t.offers, other.offers) && quota.Equals(t.takes, other.takes)
}

// tallyOf takes a tally too, since an informer may transform an object twice.
func tallyOf(object any) *tally {
	named, isObject := object.(metav1.Object)
	if !isObject {
		return object.(*tally)
	}
	t := &tally{namespace: named.GetNamespace(), name: named.GetName()}
	switch object := object.(type) {
	case *corev1.Node:
		isDown := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		})
		if !isDown && !object.Spec.Unschedulable {
			t.offers = object.Status.Allocatable
		}
	case *corev1.Pod:
		// A gated pod waits for its quota, and not for a node.
		if t.node = object.Spec.NodeName; len(object.Spec.SchedulingGates) == 0 {
			t.takes = resourcehelpers.PodRequests(object, resourcehelpers.PodResourcesOptions{UseStatusResources: true})
			t.takes[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
		}
	case *kueue.ClusterQueue:
		if ptr.Deref(object.Spec.StopPolicy, kueue.None) == kueue.None {
			t.offers = nominal(object.Spec.ResourceGroups)
		}
		for _, flavor := range object.Status.FlavorsReservation {
			for _, used := range flavor.Resources {
				t.takes = quota.Add(t.takes, corev1.ResourceList{used.Name: used.Total})
			}
		}
	case *kueue.Cohort:
		t.offers = nominal(object.Spec.ResourceGroups)
	}
	return t
}

func nominal(groups []kueue.ResourceGroup) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, given := range flavor.Resources {
				add(total, corev1.ResourceList{given.Name: given.NominalQuota})
			}
		}
	}
	return total
}

func add(total, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		sum := total[name]
		sum.Add(amount)
		total[name] = sum
	}
}

// summarize takes nil for a resource that cannot be listed. Where there are no Pods to see, as on a standalone
// server, what the queues have reserved stands in for them.
func summarize(nodes, pods, queues, cohorts []*tally) *v1alpha1.ResourceSummary {
	if len(nodes) == 0 && queues == nil {
		return nil
	}
	s := &v1alpha1.ResourceSummary{Source: v1alpha1.SummaryOfNodes, Allocatable: corev1.ResourceList{}, Allocated: corev1.ResourceList{}, Allocating: corev1.ResourceList{}}
	if len(nodes) == 0 {
		s.Source = v1alpha1.SummaryOfQuota
		for _, queue := range slices.Concat(queues, cohorts) {
			if queue.offers != nil {
				add(s.Allocatable, queue.offers)
				add(s.Allocated, queue.takes)
			}
		}
		return s
	}
	isOpen := map[string]bool{}
	for _, node := range nodes {
		add(s.Allocatable, node.offers)
		isOpen[node.name] = node.offers != nil
	}
	for _, pod := range pods {
		if pod.node == "" {
			add(s.Allocating, pod.takes)
		} else if isOpen[pod.node] {
			add(s.Allocated, pod.takes)
		}
	}
	if pods == nil {
		for _, queue := range queues {
			add(s.Allocated, queue.takes)
		}
	}
	return s
}
