package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// StartLabel is "true" on the copy of a Workload that is to run. Several members may admit a copy, and only
// the chosen one gets this.
const StartLabel = "sluice.dev/start"

// Delivery is one copy of a Workload on one member cluster. The manager writes the spec, and whoever reaches
// the member writes the status. It lasts until the copy is known to be gone. It is cluster-scoped.
// +k8s:openapi-gen=true
type Delivery struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec DeliverySpec `json:"spec"`
	// +optional
	Status DeliveryStatus `json:"status,omitzero"`
}

// DeliveryList is a list of Deliveries.
// +k8s:openapi-gen=true
type DeliveryList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Delivery `json:"items"`
}

// DeliverySpec is what the manager wants of a member.
// +k8s:openapi-gen=true
type DeliverySpec struct {
	// Copy cannot change.
	Copy DeliveredCopy `json:"copy"`
	// Action is Reserve, Run, Observe or Withdraw.
	Action DeliveryAction `json:"action"`
	// ActionTime is when the action was last changed.
	// +optional
	ActionTime metav1.Time `json:"actionTime,omitzero"`
	// Started is set once the copy may have begun to run, and stays while it is withdrawn.
	Started bool `json:"started,omitempty"`
	// Workload is the manifest of the copy. One that was found on the member has none.
	Workload *runtime.RawExtension `json:"workload,omitempty"`
	// Job is the manifest of the object that runs it, from its start on. A bare Workload has none.
	Job *runtime.RawExtension `json:"job,omitempty"`
}

// DeliveredCopy identifies a copy. The copy carries it too, so a manager that has lost its data can tell what runs.
// +k8s:openapi-gen=true
type DeliveredCopy struct {
	// Cluster, Namespace and Name say where the copy is.
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Workload names the original, in the same namespace of the manager.
	Workload string `json:"workload"`
	// UID is that of the original's job, or of the original if it is bare. It is empty on a copy that Kueue made.
	UID types.UID `json:"uid,omitempty"`
	// Evictions is how often the original had been evicted when it was copied.
	Evictions int32 `json:"evictions,omitempty"`
	// Share is set if the work runs on several clusters.
	// +optional
	Share DeliveredShare `json:"share,omitzero"`
}

// DeliveredShare is a copy's part in work that is Divided or Duplicated.
// +k8s:openapi-gen=true
type DeliveredShare struct {
	// ID is that of the share in the Placement.
	ID int32 `json:"id"`
	// Divided is false if each copy is whole.
	Divided bool `json:"divided,omitempty"`
	// Parts of Total are this copy's. They count pods if the work is divided, and otherwise copies.
	Parts int32 `json:"parts"`
	Total int32 `json:"total"`
}

// DeliveryAction is what is to become of a copy.
type DeliveryAction string

// The actions of a Delivery.
const (
	// DeliveryReserve queues the copy on the member, and starts nothing.
	DeliveryReserve DeliveryAction = "Reserve"
	// DeliveryRun starts the copy that the member has admitted.
	DeliveryRun DeliveryAction = "Run"
	// DeliveryObserve reports on a copy that was found running, and changes nothing.
	DeliveryObserve DeliveryAction = "Observe"
	// DeliveryWithdraw removes the copy and its job.
	DeliveryWithdraw DeliveryAction = "Withdraw"
)

// DeliveryStatus is what the member last showed.
// +k8s:openapi-gen=true
type DeliveryStatus struct {
	// ObservedGeneration is that of the spec which this answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Pending, Refused, Admitted, Running, Stopped, Finished, Withdrawing or Withdrawn.
	Phase DeliveryPhase `json:"phase,omitempty"`
	// Reason is that of the copy's Finished condition.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// AdmittedAt is by the member's clock.
	AdmittedAt *metav1.Time `json:"admittedAt,omitempty"`
	// PodsReady is that condition of the copy.
	PodsReady bool `json:"podsReady,omitempty"`
	// Job is the job on the member, with nothing but its status.
	Job *runtime.RawExtension `json:"job,omitempty"`
}

// DeliveryPhase is how far a copy has got.
type DeliveryPhase string

// The phases of a Delivery.
const (
	DeliveryPending DeliveryPhase = "Pending"
	// DeliveryRefused means that the member does not take the copy or its job.
	DeliveryRefused  DeliveryPhase = "Refused"
	DeliveryAdmitted DeliveryPhase = "Admitted"
	DeliveryRunning  DeliveryPhase = "Running"
	// DeliveryStopped means that a copy which was to run has been evicted or deleted on the member.
	DeliveryStopped     DeliveryPhase = "Stopped"
	DeliveryFinished    DeliveryPhase = "Finished"
	DeliveryWithdrawing DeliveryPhase = "Withdrawing"
	DeliveryWithdrawn   DeliveryPhase = "Withdrawn"
)

// DeepCopy returns a copy that shares nothing.
func (d *Delivery) DeepCopy() *Delivery {
	c := *d
	d.DeepCopyInto(&c.ObjectMeta)
	c.Spec.Workload, c.Spec.Job = d.Spec.Workload.DeepCopy(), d.Spec.Job.DeepCopy()
	c.Status.AdmittedAt, c.Status.Job = d.Status.AdmittedAt.DeepCopy(), d.Status.Job.DeepCopy()
	return &c
}

// DeepCopyObject implements runtime.Object.
func (d *Delivery) DeepCopyObject() runtime.Object { return d.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *DeliveryList) DeepCopyObject() runtime.Object {
	c := &DeliveryList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	if l.Items != nil {
		c.Items = make([]Delivery, len(l.Items))
	}
	for i := range l.Items {
		c.Items[i] = *l.Items[i].DeepCopy()
	}
	return c
}
