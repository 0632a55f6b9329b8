package pod

import "sluice.dev/sluice/internal/workload"

// Kueue's marks on a Pod, besides those in package jobs.
const (
	// ServingAnnotation is "true" on the Pods of a group that never finishes.
	ServingAnnotation = "kueue.x-k8s.io/pod-group-serving"

	groupLabel              = workload.GroupLabel
	totalAnnotation         = "kueue.x-k8s.io/pod-group-total-count"
	fastAdmissionAnnotation = "kueue.x-k8s.io/pod-group-fast-admission"
	retriableAnnotation     = "kueue.x-k8s.io/retriable-in-group"
	roleAnnotation          = "kueue.x-k8s.io/role-hash"

	// terminationTarget is the condition that says why Sluice deletes a Pod.
	terminationTarget = "TerminationTarget"
)

// podsFailedReason is why a group waits for replacements, unless it was evicted.
const podsFailedReason = "PodsFailed"
