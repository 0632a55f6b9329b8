package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Explanation says why the Workload of the same name waits, when it will start, and what would let it start now.
// It is worked out for each request, and not stored.
//
// +k8s:openapi-gen=true
type Explanation struct {
	metav1.TypeMeta `json:",inline"`
	// The name, namespace and UID are the Workload's. The creation timestamp is the time of the answer.
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Status is the answer.
	Status Outlook `json:"status"`
}

// Outcome is what becomes of a Workload.
type Outcome string

const (
	// OutcomeAdmitted is for one that may run.
	OutcomeAdmitted Outcome = "Admitted"
	// OutcomeReserved is for one that has its quota, and waits for admission checks.
	OutcomeReserved Outcome = "Reserved"
	// OutcomePreempting is for one that gets quota once its victims have stopped.
	OutcomePreempting Outcome = "Preempting"
	// OutcomeWaiting is for one that can start later, as things are configured.
	OutcomeWaiting Outcome = "Waiting"
	// OutcomeNever is for one that would not start even if nothing else ran or waited.
	OutcomeNever Outcome = "Never"
	// OutcomeFinished is for one that has ended, or is being deleted.
	OutcomeFinished Outcome = "Finished"
)

// Outlook is what the scheduler makes of one Workload. No message in it names another Workload.
//
// +k8s:openapi-gen=true
type Outlook struct {
	// Outcome is Admitted, Reserved (it waits for admission checks), Preempting (it waits for its victims to stop),
	// Waiting, Never (not as things are configured) or Finished.
	Outcome Outcome `json:"outcome"`
	// Message is the outcome and its cause, in a sentence.
	Message string `json:"message"`
	// LocalQueue is the queue that the Workload names.
	LocalQueue string `json:"localQueue,omitempty"`
	// ClusterQueue is the queue that it waits for or holds quota in.
	ClusterQueue string `json:"clusterQueue,omitempty"`
	// Priority is the Workload's.
	Priority int32 `json:"priority"`
	// Position is its place among those that wait for the ClusterQueue, from 1. It is absent if it has none.
	Position int32 `json:"position,omitempty"`
	// Waiting is how many wait for the ClusterQueue, itself included.
	Waiting int32 `json:"waiting,omitempty"`
	// Assignments are the flavors that it has, or gets once its victims have stopped.
	// +listType=atomic
	Assignments []Assignment `json:"assignments,omitempty"`
	// Verdicts has each stage's word on a Workload that waits, in the order in which the stages are asked.
	// +listType=atomic
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// Holders hold what it lacks. Those that end first come first.
	Holders Workloads `json:"holders,omitzero"`
	// Victims are evicted to make room for it.
	Victims Workloads `json:"victims,omitzero"`
	// Preemption says why evicting others does not help.
	Preemption string `json:"preemption,omitempty"`
	// Estimate is when a Waiting Workload will start.
	Estimate Estimate `json:"estimate,omitzero"`
	// Remedies are alternatives. Each has been tried on a copy of the scheduler's state, and got the Workload its quota.
	// +listType=atomic
	Remedies []Remedy `json:"remedies,omitempty"`
	// Notes say what the answer takes for granted or leaves out.
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`
}

// Assignment is where the pods of one set run.
//
// +k8s:openapi-gen=true
type Assignment struct {
	// PodSet is the set's name.
	PodSet string `json:"podSet"`
	// Count is how many pods are admitted.
	Count int32 `json:"count"`
	// Flavors names the flavor of each resource.
	Flavors map[corev1.ResourceName]string `json:"flavors,omitempty"`
	// Usage is the quota that the pods take together.
	Usage corev1.ResourceList `json:"usage,omitempty"`
}

// Stage is one of the questions that an admission has to pass.
type Stage string

// The stages, in the order in which they are asked.
const (
	StageQueue       Stage = "Queue"
	StageQuota       Stage = "Quota"
	StageTenantQuota Stage = "TenantQuota"
	StagePlugin      Stage = "Plugin"
	StageNodeFit     Stage = "NodeFit"
	StagePlacement   Stage = "Placement"
)

// Result is a stage's answer.
type Result string

const (
	// ResultPasses has nothing against the Workload.
	ResultPasses Result = "Passes"
	// ResultLater refuses it for the present.
	ResultLater Result = "Later"
	// ResultNever refuses it as things are configured.
	ResultNever Result = "Never"
)

// Verdict is what one stage says about a Workload, or about one of its pod sets on one flavor.
//
// +k8s:openapi-gen=true
type Verdict struct {
	// Stage is Queue, Quota, TenantQuota, Plugin, NodeFit or Placement.
	Stage Stage `json:"stage"`
	// Subject is the queue, the tenant quota, the plugin or the placement policy that has the say.
	Subject string `json:"subject,omitempty"`
	// PodSet is absent if the verdict is about the whole Workload.
	PodSet string `json:"podSet,omitempty"`
	// Flavor is absent if the verdict holds for all flavors.
	Flavor string `json:"flavor,omitempty"`
	// Result is Passes, Later or Never.
	Result Result `json:"result"`
	// Message gives the reason.
	Message string `json:"message"`
	// Resources has the numbers of a quota.
	// +listType=atomic
	Resources []ResourceFit `json:"resources,omitempty"`
}

// ResourceFit sets a request against one quota.
//
// +k8s:openapi-gen=true
type ResourceFit struct {
	// Name is the resource's.
	Name corev1.ResourceName `json:"name"`
	// Requested is what the pods ask for together.
	Requested resource.Quantity `json:"requested"`
	// Available is what they could have now, borrowing included.
	Available resource.Quantity `json:"available"`
	// Used is what the queue or the tenant uses.
	Used resource.Quantity `json:"used"`
	// Quota is the queue's nominal quota, or the tenant's limit.
	Quota resource.Quantity `json:"quota"`
	// Capacity is what they could have if nothing else ran.
	Capacity resource.Quantity `json:"capacity"`
}

// Workloads is the first few of some Workloads.
//
// +k8s:openapi-gen=true
type Workloads struct {
	// Total counts them all.
	Total int32 `json:"total"`
	// Items has at most 50.
	// +listType=atomic
	Items []Workload `json:"items,omitempty"`
}

// Workload is another Workload that bears on an answer.
//
// +k8s:openapi-gen=true
type Workload struct {
	// Namespace is absent unless the caller may list the Workloads in it.
	Namespace string `json:"namespace,omitempty"`
	// Name is absent whenever the namespace is.
	Name string `json:"name,omitempty"`
	// ClusterQueue is the queue that it waits for or holds quota in.
	ClusterQueue string `json:"clusterQueue,omitempty"`
	// Priority is the Workload's.
	Priority int32 `json:"priority"`
	// Flavors are those in which it holds quota.
	// +listType=atomic
	Flavors []string `json:"flavors,omitempty"`
	// Usage is the quota that it holds.
	Usage corev1.ResourceList `json:"usage,omitempty"`
	// EndsBy is when its maximum execution time runs out, if it declares one.
	EndsBy *metav1.Time `json:"endsBy,omitempty"`
	// Message says why it is evicted, or why it cannot be.
	Message string `json:"message,omitempty"`
}

// Estimate plays the queues forward. It takes it that nothing new arrives, and that each Workload runs for its
// maximum execution time.
//
// +k8s:openapi-gen=true
type Estimate struct {
	// Start is when the Workload gets its quota. It is absent if that cannot be known.
	Start *metav1.Time `json:"start,omitempty"`
	// Message says what the start rests on, or why it cannot be known.
	Message string `json:"message"`
	// Undeclared are in the way, and declare no maximum time.
	Undeclared Workloads `json:"undeclared,omitzero"`
}

// Remedy is one way to let a Workload start now.
//
// +k8s:openapi-gen=true
type Remedy struct {
	// Message says what to do.
	Message string `json:"message"`
	// Changes do it, all together. They are absent if one would name a Workload that the caller may not list, or
	// would have to be made to an owner of a kind that Sluice does not know.
	// +listType=atomic
	Changes []Change `json:"changes,omitempty"`
	// Ends are the Workloads that have to end.
	Ends Workloads `json:"ends,omitzero"`
	// Victims would be evicted as a result.
	Victims Workloads `json:"victims,omitzero"`
}

// Change is one write.
//
// +k8s:openapi-gen=true
type Change struct {
	// Verb is patch or delete.
	Verb string `json:"verb"`
	// Resource is qualified by its group, as in clusterqueues.kueue.x-k8s.io.
	Resource string `json:"resource"`
	// Namespace is the object's, if it has one.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's.
	Name string `json:"name"`
	// Patch is a JSON patch, for the resource's preferred version.
	Patch string `json:"patch,omitempty"`
}
