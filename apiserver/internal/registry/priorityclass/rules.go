// Package priorityclass has the rules for WorkloadPriorityClasses.
package priorityclass

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
)

// Rules adds nothing to the schema but a warning: only a Workload's own spec.priority counts.
func Rules() registry.Rules[*kueue.WorkloadPriorityClass] {
	return registry.Rules[*kueue.WorkloadPriorityClass]{
		Ignored: func(*kueue.WorkloadPriorityClass) []string { return []string{"the value of a WorkloadPriorityClass"} },
	}
}
