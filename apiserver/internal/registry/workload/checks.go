package workload

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// stampChecks dates a check's new state if the write has kept the time of the old one, as a patch of the
// state alone does. A retry delay counts from that time.
func stampChecks(w, old *kueue.Workload, now time.Time) {
	for i := range w.Status.AdmissionChecks {
		check := &w.Status.AdmissionChecks[i]
		if slices.ContainsFunc(old.Status.AdmissionChecks, func(before kueue.AdmissionCheckState) bool {
			return before.Name == check.Name && before.State != check.State && before.LastTransitionTime.Equal(&check.LastTransitionTime)
		}) {
			check.LastTransitionTime = metav1.NewTime(now).Rfc3339Copy()
		}
	}
}
