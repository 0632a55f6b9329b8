// Package workload has the rules for Workloads.
package workload

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/workload"
)

// Rules stamps each Workload with its arrival.
func Rules(arrivals *Arrivals) registry.Rules[*kueue.Workload] {
	return registry.Rules[*kueue.Workload]{
		AllowCreate: arrivals.allow,
		Prepare:     arrivals.stamp,
		PrepareStatus: func(w, old *kueue.Workload) {
			countEndedRun(w, old, time.Now())
			stampChecks(w, old, time.Now())
		},
		Validate: func(w, old *kueue.Workload) field.ErrorList {
			return slices.Concat(validateArrival(w, old), validateSpec(w), validateSpecUpdate(w, old), validateReferences(w))
		},
		ValidateStatus: func(w, old *kueue.Workload) field.ErrorList {
			return slices.Concat(validateStatus(w), validateStatusUpdate(w, old), validateReferences(w))
		},
		Warn:          func(w *kueue.Workload) []string { return workload.TopologyWarnings(w.Spec.PodSets) },
		Ignored:       ignored,
		IgnoredStatus: ignoredStatus,
		Decode:        newDecoder().decode,
	}
}

func ignored(w *kueue.Workload) []string {
	return fieldrules.Named(map[string]bool{"spec.preemptionGates": len(w.Spec.PreemptionGates) > 0})
}

func ignoredStatus(w *kueue.Workload) []string {
	status := &w.Status
	return fieldrules.Named(map[string]bool{
		"status.preemptionGates": len(status.PreemptionGates) > 0,
		"status.unhealthyNodes":  len(status.UnhealthyNodes) > 0,
	})
}
