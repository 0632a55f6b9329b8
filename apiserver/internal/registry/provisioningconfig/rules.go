// Package provisioningconfig has the rules for ProvisioningRequestConfigs.
package provisioningconfig

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
)

// Rules adds nothing to the schema but a warning.
func Rules(attached bool) registry.Rules[*kueue.ProvisioningRequestConfig] {
	if attached {
		return registry.Rules[*kueue.ProvisioningRequestConfig]{}
	}
	return registry.Rules[*kueue.ProvisioningRequestConfig]{Warn: func(*kueue.ProvisioningRequestConfig) []string {
		return []string{"Sluice makes ProvisioningRequests only when it is attached to a cluster"}
	}}
}
