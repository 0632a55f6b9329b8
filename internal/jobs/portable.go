package jobs

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Portable is the adapter of a kind that can run on member clusters. Such a kind has a field, managedBy, that keeps
// its controller away from an object. The object then only shows the status of its copies.
type Portable interface {
	Queuer
	// ManagedBy names who runs the object. It is empty for the kind's own controller.
	ManagedBy(object Object) string
	// Delegate edits a new object, so that MultiKueue runs it.
	Delegate(object Object)
	// Divisible says why an object's pods cannot be spread over clusters, or returns nil.
	Divisible(object Object) error
	// Copy returns what a member's own controller is to run, held and without a status. Its metadata is the object's.
	Copy(object Object, portion Portion) Object
	// Follow returns a deep copy of the object with the status that its copies add up to.
	Follow(object Object, progress Progress) Object
}

// Portion is how much of a job one copy runs.
type Portion struct {
	// PodSets are those of the copy's Workload.
	PodSets []kueue.PodSet
	// Divided copies have one pod set, whose pods are those from First on, of Total.
	Divided      bool
	First, Total int32
}

// Progress is what the members report of a job.
type Progress struct {
	// Copies have nothing but their status.
	Copies []Object
	// Duplicated means that each of them does all of the work.
	Duplicated bool
	// Outcome is nil until the work has ended.
	Outcome *Outcome
	Now     time.Time
}

// IsDelegated reports whether MultiKueue runs an object.
func IsDelegated(adapter Portable, object Object) bool {
	return adapter.ManagedBy(object) == kueue.MultiKueueControllerName
}

// Owner is the job that controls a Workload, if its kind is portable.
type Owner struct {
	Adapter Portable
	// Object is nil if it is gone, or has not been seen yet.
	Object Object
}

// OwnerOf returns the zero Owner for a Workload that no portable kind controls.
func (r *Reconciler) OwnerOf(w *kueue.Workload) Owner {
	controller := metav1.GetControllerOfNoCopy(w)
	adapter, ok := r.queuerOf(controller).(Portable)
	if !ok {
		return Owner{}
	}
	for _, object := range r.objectsOf(key{adapter.Kind().GroupKind(), w.Namespace, controller.Name}) {
		if object.GetUID() == controller.UID {
			return Owner{Adapter: adapter, Object: object}
		}
	}
	return Owner{Adapter: adapter}
}

// ListenToDelegated calls listener with the Workloads of each delegated job that changes from now on. It is for one caller.
func (r *Reconciler) ListenToDelegated(listener func(*kueue.Workload)) {
	r.listener.Store(new(func(kind *watched, object Object) {
		if adapter, ok := kind.Queuer.(Portable); ok && IsDelegated(adapter, object) {
			for _, w := range r.workloadsOf(kind.keyOf(object)) {
				listener(w)
			}
		}
	}))
}

// WriteStatus gives an owner the status that edited has, unless the owner has changed.
func (r *Reconciler) WriteStatus(ctx context.Context, owner Owner, edited Object) error {
	return r.write(ctx, owner.Adapter.Kind(), Edit{Old: owner.Object, New: edited, Status: true})
}
