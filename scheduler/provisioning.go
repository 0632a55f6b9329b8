package scheduler

import (
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
)

// explainProvisioning adds the autoscaler's word on a Workload that has quota and waits for nodes.
func explainProvisioning(cache *client.Cache, w *kueue.Workload, outlook *v1alpha1.Outlook) {
	for _, state := range w.Status.AdmissionChecks {
		check := client.Get[*kueue.AdmissionCheck](cache, "", string(state.Name))
		isProvisioning := check != nil && check.Spec.ControllerName == kueue.ProvisioningRequestControllerName
		if isProvisioning && outlook.Outcome == v1alpha1.OutcomeReserved && state.State == kueue.CheckStatePending && state.Message != "" {
			outlook.Message += " " + strings.TrimSuffix(state.Message, ".") + "."
		}
	}
}
