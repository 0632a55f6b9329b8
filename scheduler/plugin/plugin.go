// Package plugin has the contracts between the scheduler and its plugins. A program adds a plugin of its
// own through master.Options.
//
// The scheduler calls plugins from one goroutine, in the middle of a decision, so they must not block.
// All that it hands them is shared, and must not be changed.
package plugin

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Registration is a row of the table of plugins.
type Registration struct {
	// Name is what --plugins calls it.
	Name string
	// Reads has an empty object of each kind that its View is to show, such as new(corev1.Namespace).
	Reads []Object
	// New is called whenever a scheduler starts, which can be more than once in a process. The View is
	// still empty then.
	New func(Handle) (Plugin, error)
}

// Plugin implements at least one of this package's filters.
type Plugin any

// Handle is a plugin's way to the scheduler.
type Handle struct {
	View View
	// Wake has the Workloads judged again for which this plugin's Verdict had one of the keys in WaitsFor.
	// Any goroutine may call it, and it does not block.
	Wake func(keys ...string)
}

// Object is a pointer to an API object. Its Go type tells its kind. Kueue's kinds are in v1beta2.
type Object interface {
	metav1.Object
	runtime.Object
}

// View is the scheduler's state, which holds still during a call to the plugin and may be read only then.
// A Workload has its admission from the moment of the decision, before that is stored.
//
// Only the type of kind matters. It must be among the plugin's Reads, or the methods panic.
type View interface {
	// Get returns nil if there is no such object.
	Get(kind Object, namespace, name string) Object
	// List yields a namespace's objects in no order. The empty namespace stands for all.
	List(kind Object, namespace string) iter.Seq[Object]
}

// Get is View.Get for the kind T.
func Get[T Object](view View, namespace, name string) T {
	var object T
	object, _ = view.Get(object, namespace, name).(T)
	return object
}

// List is View.List for the kind T.
func List[T Object](view View, namespace string) iter.Seq[T] {
	return func(yield func(T) bool) {
		var kind T
		for object := range view.List(kind, namespace) {
			if !yield(object.(T)) {
				return
			}
		}
	}
}

// Code is a filter's answer.
type Code int

const (
	// Fits lets the pods through.
	Fits Code = iota
	// DoesNotFit refuses them, though evicting more Workloads might make room.
	DoesNotFit
	// Unresolvable refuses them, and no further eviction would help.
	Unresolvable
	// Error says that the plugin could not tell. The Workload is tried again after a back-off.
	Error
)
