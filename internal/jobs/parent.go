package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// parentInterval is how often a parent is read while its group has no Pods, whose changes would tell of it.
const parentInterval = 10 * time.Second

// Parent is the adapter of a kind that cannot be suspended, and whose Pods are queued in groups. The parent owns their
// Workloads, which so outlive an eviction of all Pods. It is never watched, but read when a group has need of it.
type Parent interface {
	Adapter
	// NameIn returns the name of a Pod's parent, or nothing if that is not of this kind.
	NameIn(pod metav1.Object) string
	// Enrol makes a new Pod a member of its group.
	Enrol(pod *corev1.Pod, parent *unstructured.Unstructured) error
	// PodSets is what each of a parent's groups needs. The Pods, if any, are those of one.
	PodSets(parent *unstructured.Unstructured, pods []Object) ([]kueue.PodSet, error)
	// Has reports whether a parent is to have the group of that name.
	Has(parent *unstructured.Unstructured, group string) bool
}

// ParentOf returns the owner of a group's Workload that is no Pod, or nil.
func ParentOf(w *kueue.Workload) *metav1.OwnerReference {
	i := slices.IndexFunc(w.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind != "Pod" })
	if i < 0 || w.Annotations[GroupWorkloadAnnotation] != "true" || metav1.GetControllerOfNoCopy(w) != nil {
		return nil
	}
	return &w.OwnerReferences[i]
}

func (s *Scope) parentKind(owner metav1.OwnerReference) Parent {
	if kind := s.owners[kindOf(owner)]; kind != nil {
		parent, _ := kind.adapter.(Parent)
		return parent
	}
	return nil
}

func (s *Scope) parentNamedIn(pod metav1.Object) (_ Parent, name string) {
	for _, adapter := range s.adapters {
		if parent, ok := adapter.(Parent); ok && parent.NameIn(pod) != "" {
			return parent, parent.NameIn(pod)
		}
	}
	return nil, ""
}

// readParent returns nil if it is gone, on its way out, or not queued.
func (s *Scope) readParent(ctx context.Context, kind Kind, namespace, name string) (*unstructured.Unstructured, error) {
	parent, err := s.host.Dynamic.Resource(kind.resource()).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if ignoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the %s %s: %w", kind.Kind, name, err)
	}
	if err != nil || parent.GetDeletionTimestamp() != nil || !asksForQueue(kind, parent, s.settings) {
		return nil, nil //nolint:nilerr // It is not found.
	}
	return parent, nil
}

// enrol gives a new Pod the queue and the group of its parent, if it has one.
func (h *Webhooks) enrol(ctx context.Context, r review) error {
	pod, isPod := r.object.(*corev1.Pod)
	if !isPod {
		return nil
	}
	kind, name := h.parentNamedIn(pod)
	if kind == nil {
		return nil
	}
	parent, err := h.readParent(ctx, kind.Kind(), r.namespace, name)
	if parent == nil {
		return err
	}
	for _, label := range []string{QueueLabel, PriorityClassLabel} {
		if value := parent.GetLabels()[label]; value != "" {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, label, value)
		}
	}
	return kind.Enrol(pod, parent)
}

// parentFacts is what a parent says of one of its groups.
type parentFacts struct {
	owner metav1.OwnerReference
	sets  []kueue.PodSet
	flaw  error
	// has is only worked out for a group without Pods.
	has bool
}

func (p *parentFacts) podSets() (sets []kueue.PodSet, _ error) {
	for i := range p.sets {
		sets = append(sets, *p.sets[i].DeepCopy())
	}
	return sets, p.flaw
}

// keeps reports whether a Workload without Pods is to wait for new ones.
func (p *parentFacts) keeps(w *kueue.Workload) bool {
	sameSize := func(a, b kueue.PodSet) bool { return a.Name == b.Name && a.Count == b.Count }
	return p != nil && p.has && w.DeletionTimestamp == nil && ownerUIDs(w).Has(p.owner.UID) && slices.EqualFunc(p.sets, w.Spec.PodSets, sameSize)
}

// awaitPods gives back the quota of a group whose Pods have all been evicted. Its place in line stays.
func awaitPods(w *kueue.Workload, f facts) plan {
	evicted := workload.ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue)
	if evicted == nil || w.Status.Admission == nil || f.mode != leading {
		return plan{recheck: parentInterval}
	}
	w = workload.Edit(w)
	workload.Release(w, f.now, evicted.Reason, evicted.Message)
	return newStatus(w).after(liveJob)
}

// parentToRead is nil while a group has both Pods and a Workload, which then say all there is.
func (v *view) parentToRead(f facts) (_ Parent, name string) {
	switch {
	case len(f.objects) > 0 && len(f.workloads) == 0 && hasParentAnnotation(f.objects[0]):
		return v.parentNamedIn(f.objects[0])
	case len(f.objects) == 0 && len(f.workloads) > 0 && ParentOf(f.workloads[0]) != nil:
		owner := ParentOf(f.workloads[0])
		return v.parentKind(*owner), owner.Name
	}
	return nil, ""
}

func (v *view) addParent(ctx context.Context, k key, f *facts) error {
	kind, name := v.parentToRead(*f)
	if kind == nil {
		return nil
	}
	parent, err := v.readParent(ctx, kind.Kind(), k.namespace, name)
	if parent == nil {
		return err
	}
	p := &parentFacts{owner: metav1.OwnerReference{APIVersion: parent.GetAPIVersion(), Kind: parent.GetKind(), Name: name, UID: parent.GetUID()}}
	p.has = len(f.objects) == 0 && kind.Has(parent, f.workloads[0].Name)
	p.sets, p.flaw = kind.PodSets(parent, f.objects)
	// A Pod starts only if it costs no more than its set, so the set must have what the host will add.
	limits := workload.Limits(client.List[*corev1.LimitRange](v.cache, k.namespace))
	for i := range p.sets {
		pod := &p.sets[i].Template.Spec
		*pod, _ = workload.CompletePod(pod, client.Get[*nodev1.RuntimeClass](v.cache, "", ptr.Deref(pod.RuntimeClassName, "")), limits)
	}
	f.parent = p
	return nil
}
