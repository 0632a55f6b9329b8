package decision

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/plugin"
)

// plan is the writes of a remedy, in order.
type plan []edit

// edit replaces an object, or ends a Workload if after is nil. The objects of tenant quotas have only their limits.
type edit struct{ before, after plugin.Object }

// change returns a plan that also edits an object, which may be one that it edits already.
func change[T plugin.Object](p plan, object T, modify func(T)) plan {
	after := object.DeepCopyObject().(T)
	modify(after)
	p = slices.Clone(p)
	for i, e := range p {
		if earlier, ok := e.after.(T); ok && earlier.GetNamespace() == object.GetNamespace() && earlier.GetName() == object.GetName() {
			p[i].after = after
			return p
		}
	}
	// A Workload can be edited only while it waits.
	if _, isWorkload := any(object).(*kueue.Workload); isWorkload {
		return slices.Insert(p, 0, edit{object, after})
	}
	return append(p, edit{object, after})
}

// attempt returns a settled fork in which a plan has been carried out, at once or with decisions between its writes.
func (f *Fork) attempt(p plan, stepwise bool) *Fork {
	tried := f.fork()
	for _, e := range p {
		if tried.carryOut(e); stepwise {
			tried.decide()
		}
	}
	tried.settle()
	return tried
}

func (f *Fork) carryOut(e edit) {
	switch after := e.after.(type) {
	case nil:
		if ending := f.entryOf(e.before.(*kueue.Workload)); ending != nil {
			f.end(ending)
		}
	case *kueue.Workload:
		w := workload.Edit(e.before.(*kueue.Workload))
		w.Spec, w.Generation = after.Spec, w.Generation+1
		f.store(f.requeued(w))
	case *corev1.ResourceQuota:
		f.tenants.SetHard(ledger.Quota{Namespace: after.Namespace, Name: after.Name}, after.Spec.Hard)
	case *quotav1.ClusterResourceQuota:
		f.tenants.SetHard(ledger.Quota{Name: after.Name}, after.Spec.Quota.Hard)
	default:
		object := after.DeepCopyObject().(plugin.Object)
		object.SetGeneration(e.before.GetGeneration() + 1)
		f.state.Put(object)
	}
}

// changes returns nil if somebody else has to work them out.
func (f *Fork) changes(p plan) (changes []v1alpha1.Change) {
	for _, e := range p {
		var more []v1alpha1.Change
		if e.after != nil {
			more = patchesFor(e)
		} else if f.MayList(e.before.GetNamespace()) {
			more = deletionsFor(e.before.(*kueue.Workload))
		}
		if more == nil {
			return nil
		}
		changes = append(changes, more...)
	}
	return changes
}

const (
	workloadsResource = "workloads.kueue.x-k8s.io"
	jobsResource      = "jobs.batch"
)

func isJob(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "batch/v1" && owner.Kind == "Job"
}

// isEditable reports whether the spec of a Workload can be changed for good, in it or in its Job.
func isEditable(w *kueue.Workload) bool {
	return len(w.OwnerReferences) == 0 || len(w.OwnerReferences) == 1 && isJob(w.OwnerReferences[0])
}

// deletionsFor deletes the owners of a Workload that has any. They would only make another.
func deletionsFor(w *kueue.Workload) (changes []v1alpha1.Change) {
	deletion := v1alpha1.Change{Verb: "delete", Resource: workloadsResource, Namespace: w.Namespace, Name: w.Name}
	if len(w.OwnerReferences) == 0 {
		return []v1alpha1.Change{deletion}
	}
	for _, owner := range workload.Owners(w) {
		switch deletion.Name = owner.Name; {
		case isJob(owner):
			deletion.Resource = jobsResource
		case owner.APIVersion == "v1" && owner.Kind == "Pod":
			deletion.Resource = "pods"
		default:
			return nil
		}
		changes = append(changes, deletion)
	}
	return changes
}

func patchesFor(e edit) []v1alpha1.Change {
	c := v1alpha1.Change{Verb: "patch", Namespace: e.before.GetNamespace(), Name: e.before.GetName()}
	switch before := e.before.(type) {
	case *kueue.Workload:
		if c.Resource = workloadsResource; len(before.OwnerReferences) > 0 {
			return patchesForOwned(before, e.after.(*kueue.Workload))
		}
	case *kueue.LocalQueue:
		c.Resource = "localqueues.kueue.x-k8s.io"
	case *kueue.ClusterQueue:
		c.Resource = "clusterqueues.kueue.x-k8s.io"
	case *corev1.Namespace:
		c.Resource = "namespaces"
	case *corev1.ResourceQuota:
		c.Resource = "resourcequotas"
	case *quotav1.ClusterResourceQuota:
		c.Resource = "clusterresourcequotas.quota.openshift.io"
	}
	// These plain types always encode, and to valid JSON.
	before, _ := json.Marshal(e.before)
	after, _ := json.Marshal(e.after)
	operations, _ := jsonpatch.CreatePatch(before, after)
	// The rest differs only by what the fork has done to the object.
	operations = slices.DeleteFunc(operations, func(o jsonpatch.Operation) bool {
		return !strings.HasPrefix(o.Path, "/spec") && !strings.HasPrefix(o.Path, "/metadata/labels")
	})
	// They come in the order of a map. This one keeps the additions to a list in theirs.
	slices.SortFunc(operations, func(a, b jsonpatch.Operation) int {
		return cmp.Or(cmp.Compare(len(a.Path), len(b.Path)), cmp.Compare(a.Path, b.Path))
	})
	return withPatch(c, operations)
}

// patchesForOwned edits the Job, from which its Workload has all but spec.active.
func patchesForOwned(before, after *kueue.Workload) (changes []v1alpha1.Change) {
	var operations []jsonpatch.Operation
	set := func(differs bool, path string, value any) {
		if differs {
			operations = append(operations, jsonpatch.NewOperation("add", path, value))
		}
	}
	label := func(name string) string { return "/metadata/labels/" + strings.ReplaceAll(name, "/", "~1") }
	was, is := &before.Spec.PodSets[0], &after.Spec.PodSets[0]
	class := ptr.Deref(after.Spec.PriorityClassRef, kueue.PriorityClassRef{})
	set(after.Spec.QueueName != before.Spec.QueueName, label("kueue.x-k8s.io/queue-name"), after.Spec.QueueName)
	set(!ptr.Equal(after.Spec.Priority, before.Spec.Priority), label("kueue.x-k8s.io/priority-class"), class.Name)
	set(is.Count != was.Count, "/spec/parallelism", is.Count)
	set(!equality.Semantic.DeepEqual(is.Template.Spec.Tolerations, was.Template.Spec.Tolerations), "/spec/template/spec/tolerations", is.Template.Spec.Tolerations)
	changes = withPatch(v1alpha1.Change{Verb: "patch", Resource: jobsResource, Namespace: before.Namespace, Name: before.OwnerReferences[0].Name}, operations)

	operations = nil
	set(!ptr.Equal(after.Spec.Active, before.Spec.Active), "/spec/active", true)
	return append(withPatch(v1alpha1.Change{Verb: "patch", Resource: workloadsResource, Namespace: before.Namespace, Name: before.Name}, operations), changes...)
}

func withPatch(c v1alpha1.Change, operations []jsonpatch.Operation) []v1alpha1.Change {
	if len(operations) == 0 {
		return nil
	}
	patch, _ := json.Marshal(operations)
	c.Patch = string(patch)
	return []v1alpha1.Change{c}
}
