// Package localqueue has the rules for LocalQueues.
package localqueue

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// Rules keeps a queue with its ClusterQueue.
func Rules() registry.Rules[*kueue.LocalQueue] {
	return registry.Rules[*kueue.LocalQueue]{
		Validate: func(queue, old *kueue.LocalQueue) field.ErrorList {
			// Kueue's rule compares two values, so it lets the field be set late, or be removed.
			if old == nil || old.Spec.ClusterQueue == "" || queue.Spec.ClusterQueue == "" {
				return nil
			}
			return apivalidation.ValidateImmutableField(queue.Spec.ClusterQueue, old.Spec.ClusterQueue, field.NewPath("spec", "clusterQueue"))
		},
		Ignored: func(queue *kueue.LocalQueue) []string {
			return fieldrules.Named(map[string]bool{
				"spec.fairSharing":                           queue.Spec.FairSharing != nil,
				"spec.stopPolicy: the drain of HoldAndDrain": ptr.Deref(queue.Spec.StopPolicy, kueue.None) == kueue.HoldAndDrain,
			})
		},
	}
}
