package plugin

import (
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// WorkloadFilter judges a Workload as a whole, before it is given quota or anybody is evicted for it.
type WorkloadFilter interface {
	// Judges reports whether the plugin has a say about the Workload. It should be cheap.
	Judges(*kueue.Workload) bool
	// Filter may be asked about many candidates for one decision, and must leave no trace of them.
	Filter(Candidate) Verdict
}

// Reserver is a WorkloadFilter that keeps accounts of its own, on which others may draw at the same time.
type Reserver interface {
	WorkloadFilter
	// Reserve comes just before the admission is written, with a candidate that has no victims. If it
	// refuses, it must have taken nothing, and no other flavors are tried.
	Reserve(Candidate) Verdict
	// Unreserve undoes Reserve if a later plugin refuses, or if the admission turns out not to be stored.
	// It is not called for a stored admission, whose end the plugin has to watch for.
	Unreserve(*kueue.Workload)
}

// Candidate is one way to admit a Workload.
type Candidate struct {
	Workload     *kueue.Workload
	ClusterQueue *kueue.ClusterQueue
	// PodSets is in the order of the Workload's spec.
	PodSets []PodSet
	// Victims are to be judged as gone, with all their pods. Some may have given their quota back already.
	Victims []*kueue.Workload
}

// PodSet is the pods that a candidate would run of one set.
type PodSet struct {
	Name kueue.PodSetReference
	// Count leaves out reclaimable pods, and those that a partial admission drops.
	Count int32
	// Pod is the template's spec as the cluster would complete it: with limits standing in for missing
	// requests, and with what LimitRanges and the RuntimeClass add. The flavors' part is not in it.
	Pod *corev1.PodSpec
	// Flavors has one for each resource group that the set draws on. It is empty when the queue has no
	// quota for the Workload, and the question is only whether the Workload should step aside.
	Flavors []*kueue.ResourceFlavor
}

// Verdict is a WorkloadFilter's answer. Its zero value says that the candidate fits.
type Verdict struct {
	Code Code
	// Reason goes into the Workload's QuotaReserved condition. That is not rewritten when only numbers
	// change that stand after a comma or colon, as in "pods: 2 more needed".
	Reason string
	// PodSet names the set at fault, if other flavors might fit. Without it, no others are tried.
	PodSet kueue.PodSetReference
	// WaitsFor has keys of the plugin's own choice, which it passes to Handle.Wake when the refusal may
	// have ended. Without any, the Workload is judged again when an object that the plugin Reads changes.
	WaitsFor []string
	// StepsAside says that the obstacle is the tenant's own. The Workload then lays no claim to quota, and
	// at the head of a StrictFIFO queue it holds up only its own namespace.
	StepsAside bool
	// Shared says that the refusal holds for all Workloads of the queue and namespace that differ only in
	// metadata and in what their containers run, so that one of them can be tried for all.
	Shared bool
}
