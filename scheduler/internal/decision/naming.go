package decision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/workload"
)

// An answer speaks of other Workloads only through list, and through the changes of a remedy. Its messages count them.

const maxListed = 50

// list names those that the asker may know of. remark, unless nil, gives each its message.
func (f *Fork) list(workloads []*kueue.Workload, remark func(*kueue.Workload) string) v1alpha1.Workloads {
	list := v1alpha1.Workloads{Total: int32(len(workloads))}
	for _, w := range workloads[:min(len(workloads), maxListed)] {
		item := v1alpha1.Workload{Priority: ptr.Deref(w.Spec.Priority, 0)}
		if f.MayList(w.Namespace) {
			item.Namespace, item.Name = w.Namespace, w.Name
		}
		if w.Status.Admission != nil {
			held, flavors := usageOf(w), sets.New[string]()
			item.ClusterQueue, item.Usage = string(w.Status.Admission.ClusterQueue), corev1.ResourceList{}
			for at := range held {
				flavors.Insert(string(at.flavor))
			}
			for name, size := range held.byResource() {
				item.Usage[name] = size.Quantity(name)
			}
			item.Flavors = sets.List(flavors)
		} else if local := f.state.localQueues[localQueueOf(w)]; local != nil && local.cluster != nil {
			item.ClusterQueue = string(local.cluster.name)
		}
		if end := endOf(w); !end.IsZero() {
			item.EndsBy = &metav1.Time{Time: end}
		}
		if remark != nil {
			item.Message = remark(w)
		}
		list.Items = append(list.Items, item)
	}
	return list
}

func objectsOf(entries []*entry) (objects []*kueue.Workload) {
	for _, e := range entries {
		objects = append(objects, e.object)
	}
	return objects
}

// distinct keeps the first version of each.
func distinct(workloads []*kueue.Workload) []*kueue.Workload {
	seen := sets.New[types.UID]()
	return slices.DeleteFunc(workloads, func(w *kueue.Workload) bool {
		defer seen.Insert(w.UID)
		return seen.Has(w.UID)
	})
}

// whyEvicted does not quote the conditions, which have the preemptor's UID.
func whyEvicted(w *kueue.Workload) string {
	switch preempted := workload.ConditionIf(w, kueue.WorkloadPreempted, metav1.ConditionTrue); {
	case workload.EvictedBy(w, kueue.WorkloadEvictedByLocalQueueStopped) != nil:
		return "its LocalQueue is stopped"
	case workload.EvictedBy(w, kueue.WorkloadEvictedByClusterQueueStopped) != nil:
		return "its ClusterQueue is stopped"
	case preempted == nil:
		return ""
	case preempted.Reason == kueue.InClusterQueueReason:
		return "outranked in its queue"
	case preempted.Reason == kueue.InCohortFairSharingReason:
		return "its queue has more than its fair share"
	default:
		return "its queue borrows the quota"
	}
}

// quote passes on what a plugin from outside has said only to somebody from whom no name has to be kept.
func (f *Fork) quote(words, otherwise string) string {
	if f.MayList("") {
		return words
	}
	return otherwise
}
