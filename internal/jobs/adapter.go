// Package jobs queues the host's Jobs, Pods and the like, by giving each a Workload.
//
// An Adapter describes and edits the objects of one kind, and does no I/O of its own. The rest is shared:
// Webhooks hold new objects back and guard them, decide finds the next step for a job and its Workload,
// and the Reconciler takes it.
package jobs

import (
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
)

// Object is one of the host's objects, of the type that its adapter's New returns.
type Object = client.Object

// Kind is what an adapter is for.
type Kind struct {
	schema.GroupVersionKind
	// Framework is the name under integrations.frameworks.
	Framework string
	Resource  string
	// Subresources are those by which an object can be edited, and are guarded like it. A write to
	// the status can change labels and annotations.
	Subresources []string
	// Marker, if set, is LABEL=VALUE for the objects that Prepare has seen. They are managed, and only they are watched.
	Marker string
	// Childless means that an object's Workload covers nothing that the object owns.
	Childless bool
	// PodsMakePods means that it also covers the pods that those pods make.
	PodsMakePods bool
	// Custom means that the kind comes and goes with its CustomResourceDefinition.
	Custom bool
	// Exempt, if set, finds the objects that are never queued, whatever their labels. It may be given metadata alone.
	Exempt func(metav1.Object) bool
	// MatchConditions keep the webhooks from objects that are never queued.
	MatchConditions []admissionregistrationv1.MatchCondition
}

func (k Kind) resource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Resource)
}

func (k Kind) exempts(object metav1.Object) bool { return k.Exempt != nil && k.Exempt(object) }

func (k Kind) marks(object metav1.Object) bool {
	label, value, has := strings.Cut(k.Marker, "=")
	return has && object.GetLabels()[label] == value
}

// unmarked returns the object itself if it has no marker, and otherwise a copy.
func (k Kind) unmarked(object Object) Object {
	if !k.marks(object) {
		return object
	}
	label, _, _ := strings.Cut(k.Marker, "=")
	object = object.DeepCopyObject().(Object)
	delete(object.GetLabels(), label)
	return object
}

// Adapter is a kind's part in the webhooks. It is all that a kind needs which only hands its queue on to
// its pods. Prepare and Validate are called for managed objects that are not the child of another, and old
// is nil for a creation.
type Adapter interface {
	Kind() Kind
	// New returns an empty object.
	New() Object
	// Prepare edits the object in place. A Queuer holds a new one back. It may be called twice for one write.
	Prepare(object, old Object)
	// Validate has the kind's own rules.
	Validate(object, old Object) field.ErrorList
}

// Queuer is the adapter of a kind that gets Workloads.
type Queuer interface {
	Adapter
	// Held reports whether the object is suspended or gated. Only Sluice may end that.
	Held(object Object) bool
	// ListWatch reaches the objects in a namespace, or in all.
	ListWatch(h *host.Host, namespace string) *cache.ListWatch
	// NameOf names the job that an object is a part of, within its namespace.
	NameOf(object Object) string
	// NameFor names the job of a Workload that has an owner of this kind.
	NameFor(w *kueue.Workload, owner metav1.OwnerReference) string
	// Select narrows a list down to the objects of the job of that name.
	Select(name string) metav1.ListOptions
	// Job joins one or more objects, oldest first. The Workload is nil unless one of them owns it.
	Job(objects []Object, w *kueue.Workload) Job
}

// Alone has the methods of a Queuer whose jobs are one object each.
type Alone struct{}

// NameOf implements Queuer.
func (Alone) NameOf(object Object) string { return object.GetName() }

// NameFor implements Queuer.
func (Alone) NameFor(_ *kueue.Workload, owner metav1.OwnerReference) string { return owner.Name }

// Select implements Queuer.
func (Alone) Select(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

// Referrer is the adapter of a kind whose pods may be described in objects of other kinds.
type Referrer interface {
	Queuer
	Referred() []schema.GroupVersionResource
	// With returns the adapter with a way to read those.
	With(Lookup) Queuer
}

// Lookup reads a cache. It returns nil for an object that does not exist.
type Lookup func(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured

// Holder is the adapter of a kind whose objects another controller can have held, with ParentAnnotation, until it queues them.
type Holder interface {
	Hold(object Object)
}

// Job is what one Workload stands for. It changes neither its objects nor the Workload.
// A method that edits returns the next writes, and is asked again once they have been seen.
type Job interface {
	State() State
	// PodSets is what the job needs, in memory of its own. The error says why it cannot be queued yet.
	PodSets() ([]kueue.PodSet, error)
	// Start lets the objects run that are held. The record of admission is added to each that it edits.
	Start(placements Placements) ([]Edit, error)
	// Stop ends the job's pods, and leaves what can run again as it was before Start. The originals are
	// empty if it was not Sluice that started the job.
	Stop(originals []Original, why Cause) []Edit
	// Tidy is upkeep such as that of finalizers, and comes before a start or a stop. With done, the job is over
	// or no longer Sluice's, its Workload shows that, and nothing of Sluice's may hold up its deletion.
	Tidy(done bool) []Edit
}

// State is what a job's objects say of it.
type State struct {
	// Lead has the labels that count for the job, and gets its Events. Without one, it is the oldest object.
	Lead Object
	// Group, if set, is the name of the Workload, which all Members then own and none controls.
	Group   string
	Members []Object
	// WorkloadAnnotations are given to a new Workload, and prevail over the Lead's.
	WorkloadAnnotations map[string]string
	// PriorityClass, if set, prevails over those of the pod sets.
	PriorityClass string

	// Started means that some object is free to run, and has not ended.
	Started bool
	// Active means that pods may still take up room, be it only to terminate.
	Active bool
	// PodSelector, if set, finds the job's pods. Quota is not given back while the host has one that has not ended.
	PodSelector string
	// Ready means that all pods are ready or have succeeded.
	Ready bool
	// Outgrown means that the job has more pods than its Workload, by a write that no webhook sees.
	Outgrown bool
	// Deleted means that the job is on its way out, and that its Workload should go now.
	Deleted bool
	// Outcome is nil until the job has finished.
	Outcome     *Outcome
	Reclaimable []kueue.ReclaimablePod
	// Conditions are set on the Workload.
	Conditions []metav1.Condition
	// Obstacle, if set, is why a part of the job cannot start. Its user is told.
	Obstacle error
	// ChangesAt, if set, is when the state will be another without any write.
	ChangesAt time.Time
}

// Outcome is how a job finished.
type Outcome struct {
	Succeeded bool
	Message   string
}

// Cause is why a job is stopped. The reasons are those that Kueue gives a Pod's TerminationTarget condition.
type Cause struct{ Reason, Message string }

// WorkloadDeleted is the reason for a stop after which the job has no Workload to come back to.
const WorkloadDeleted = "WorkloadDeleted"

// Edit is one write to the host. It is made only if the object is still as Old has it.
type Edit struct {
	// New is an edited deep copy of Old, or nil to delete it.
	Old, New Object
	// Status sends the write to that subresource.
	Status bool
	// Event, if it has a reason, is recorded for the object once the write is made.
	Event events.Event
}
