// Package localqueue has the rules for LocalQueues.
package localqueue

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/config"
)

// Rules keeps a queue with its ClusterQueue.
func Rules(settings *config.Settings) registry.Rules[*kueue.LocalQueue] {
	return registry.Rules[*kueue.LocalQueue]{
		Validate: func(queue, old *kueue.LocalQueue) field.ErrorList {
			// Kueue's rule compares two values, so it lets the field be set late, or be removed.
			if old == nil || old.Spec.ClusterQueue == "" || queue.Spec.ClusterQueue == "" {
				return nil
			}
			return apivalidation.ValidateImmutableField(queue.Spec.ClusterQueue, old.Spec.ClusterQueue, field.NewPath("spec", "clusterQueue"))
		},
		Warn: func(queue *kueue.LocalQueue) []string {
			return fieldrules.NeedsBlock("spec.fairSharing", "admissionFairSharing", queue.Spec.FairSharing != nil && settings.AdmissionFairSharing == nil)
		},
	}
}
