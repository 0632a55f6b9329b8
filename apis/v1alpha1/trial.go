package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Trial asks what would happen if some objects were submitted. Creating one returns the answer, and stores nothing.
//
// +k8s:openapi-gen=true
type Trial struct {
	metav1.TypeMeta `json:",inline"`
	// The namespace is that of the objects that name none. The creation timestamp is the time of the answer.
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the question. The answer leaves it out.
	Spec TrialSpec `json:"spec,omitzero"`
	// Status is the answer.
	Status TrialStatus `json:"status,omitzero"`
}

// TrialSpec is what to try.
//
// +k8s:openapi-gen=true
type TrialSpec struct {
	// Objects are taken in order. A Workload or Job is submitted. A ClusterQueue, LocalQueue, Cohort or ResourceFlavor
	// is created, or replaces the one of its name.
	// +listType=atomic
	Objects []runtime.RawExtension `json:"objects"`
}

// TrialStatus is what would happen, once the Workloads that are evicted have stopped.
//
// +k8s:openapi-gen=true
type TrialStatus struct {
	// Submissions has an item for each Workload and Job, in their order.
	// +listType=atomic
	Submissions []Submission `json:"submissions,omitempty"`
	// Admitted wait now, and would get quota as a result.
	Admitted Workloads `json:"admitted,omitzero"`
	// Evicted hold quota now, and would lose it as a result.
	Evicted Workloads `json:"evicted,omitzero"`
}

// Submission is what would become of one Workload or Job.
//
// +k8s:openapi-gen=true
type Submission struct {
	// Kind is Workload or Job.
	Kind string `json:"kind"`
	// Namespace is the object's.
	Namespace string `json:"namespace"`
	// Name is the object's.
	Name string `json:"name"`
	// Outlook is the answer.
	Outlook Outlook `json:"outlook"`
}
