// Package provisioning is the ProvisioningRequest API of the cluster autoscaler: the place on the host where the
// provisioning check asks for nodes, and any autoscaler answers.
//
// The types are local because upstream's package imports its test tools.
package provisioning

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Names in the API.
const (
	Group = "autoscaling.x-k8s.io"
	Kind  = "ProvisioningRequest"

	CheckCapacityClass = "check-capacity." + Group
	AtomicClass        = "best-effort-atomic-scale-up." + Group

	// ConsumeAnnotation and ClassAnnotation are on the Pods that a request was made for.
	ConsumeAnnotation = Group + "/consume-provisioning-request"
	ClassAnnotation   = Group + "/provisioning-class-name"

	// ParameterPrefix begins the annotations of a job, and so of its Workload, that become parameters of its requests.
	ParameterPrefix = "provreq.kueue.x-k8s.io/"

	// WorkloadAnnotation has the name of the Workload that Sluice made a request for. It stands in for an owner
	// reference, by which the host would collect the request as soon as Sluice had lost its data.
	WorkloadAnnotation = "sluice.dev/workload"
)

// The types of a request's conditions.
const (
	Accepted        = "Accepted"
	Provisioned     = "Provisioned"
	Failed          = "Failed"
	BookingExpired  = "BookingExpired"
	CapacityRevoked = "CapacityRevoked"
)

// Resource is where the host serves requests.
func Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: Group, Version: "v1", Resource: "provisioningrequests"}
}

// Request asks for room for some pods, all at once.
type Request struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec cannot be changed.
type Spec struct {
	PodSets    []PodSet          `json:"podSets"`
	ClassName  string            `json:"provisioningClassName"`
	Parameters map[string]string `json:"parameters,omitempty"`
}

// PodSet is a number of pods of one PodTemplate.
type PodSet struct {
	Template TemplateRef `json:"podTemplateRef"`
	Count    int32       `json:"count"`
}

// TemplateRef names a PodTemplate in the request's namespace.
type TemplateRef struct {
	Name string `json:"name"`
}

// Status is the autoscaler's answer.
type Status struct {
	Conditions   []metav1.Condition `json:"conditions,omitempty"`
	ClassDetails map[string]string  `json:"provisioningClassDetails,omitempty"`
}

// Is reports whether a condition is true.
func (r *Request) Is(condition string) bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, condition)
}

// Message is that of a condition, or empty.
func (r *Request) Message(condition string) string {
	if found := meta.FindStatusCondition(r.Status.Conditions, condition); found != nil {
		return found.Message
	}
	return ""
}

// DeepCopy shares nothing with r.
func (r *Request) DeepCopy() *Request {
	return &Request{
		r.TypeMeta, *r.ObjectMeta.DeepCopy(),
		Spec{slices.Clone(r.Spec.PodSets), r.Spec.ClassName, maps.Clone(r.Spec.Parameters)},
		Status{slices.Clone(r.Status.Conditions), maps.Clone(r.Status.ClassDetails)},
	}
}

// DeepCopyObject implements runtime.Object.
func (r *Request) DeepCopyObject() runtime.Object { return r.DeepCopy() }

// RequestList is the answer to a list.
type RequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Request `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *RequestList) DeepCopyObject() runtime.Object {
	list := &RequestList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		list.Items = append(list.Items, *l.Items[i].DeepCopy())
	}
	return list
}
