package config

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/apis/v1alpha1"
)

// FuzzLoad holds that a file is refused by its name, or gives settings that print as a file of the same meaning.
func FuzzLoad(f *testing.F) {
	for _, version := range []string{v1alpha1.APIVersion, kueueV1beta2, kueueV1beta1} {
		for _, settings := range []string{
			"waitForPodsReady: {timeout: 5m, blockAdmission: true, requeuingStrategy: {timestamp: Creation, backoffLimitCount: 3}}",
			"fairSharing: {preemptionStrategies: [LessThanInitialShare]}\nfeatureGates: {PartialAdmission: false}",
			"admissionFairSharing: {usageHalfLifeTime: &t 1h, usageSamplingInterval: *t, resourceWeights: {cpu: 1.5}}",
			"resources: {excludeResourcePrefixes: [a], transformations: [{input: b, strategy: Replace, outputs: {c: 1e3}}]}",
			"integrations: {frameworks: [batch/job, pod]}\nmanagedJobsNamespaceSelector: {matchLabels: {a: b}}\npprofBindAddress: ':1'",
			"objectRetentionPolicies: {workloads: {afterFinished: 1h}}\nmetrics: {enableClusterQueueResources: true}",
		} {
			f.Add(header(version) + settings)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, _, err := load(t, text)
		if err != nil {
			require.ErrorContains(t, err, "config.yaml")
			return
		}
		again, _ := mustLoad(t, printed(t, settings))
		require.Equal(t, printed(t, settings), printed(t, again))
	})
}

func TestFileHasLimitsToo(t *testing.T) {
	for want, text := range map[string]string{
		"outputs[c]: Invalid value": "resources: {transformations: [{input: b, outputs: {c: '1e-999999999'}}]}",
		"aliases add too much":      "a: &a " + strings.Repeat("x", 1<<16) + "\nb: [" + strings.Repeat("*a,", 100) + "]",
	} {
		_, _, err := load(t, header(kueueV1beta2)+text)
		assert.ErrorContains(t, err, want)
	}
}
