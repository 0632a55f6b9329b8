package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"

	"sluice.dev/sluice/apis/v1alpha1"
)

// ofV019 sets every field that v0.19 has and v0.17 lacks.
const ofV019 = `
metrics:
  customLabels: [{name: plain}, {name: tier, sourceKind: Workload, trackedValues: [gold]}]
multiKueue:
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {stepSize: 5}
  clusterProfile: {accessProviders: [{name: p, execConfig: {command: token}}]}
resources:
  quotaCheckStrategy: IgnoreUndeclared
  deviceClassMappings:
  - name: example.com/memory
    deviceClassNames: [gpu.example.com]
    sources:
    - counter: {name: memory, driver: gpu.example.com, deviceSelector: {cel: {expression: "true"}}}
    - capacity: {name: memory, driver: gpu.example.com, deviceSelector: {cel: {expression: "true"}}}
tls: {curvePreferences: [29]}
waitForPodsReady: {blockAdmission: true}
featureGates: {ConcurrentAdmission: true, KueueDRAIntegration: false, QuotaCheckStrategy: true, DisableWaitForPodsReady: false}
`

func TestFileOfALaterKueue(t *testing.T) {
	for _, version := range []string{kueueV1beta2, v1alpha1.APIVersion} {
		s, warned := mustLoad(t, header(version)+ofV019)
		assert.ElementsMatch(t, []string{
			"metrics.customLabels", "metrics.customLabels.sourceKind", "metrics.customLabels.trackedValues",
			"multiKueue.incrementalDispatcherConfig", "multiKueue.clusterProfile", "multiKueue.clusterProfile.accessProviders",
			"resources.deviceClassMappings", "resources.deviceClassMappings.sources", "tls", "tls.curvePreferences", "ConcurrentAdmission=true",
		}, warned)
		assert.True(t, s.IgnoreUndeclared)
		assert.Equal(t, 30*time.Minute, s.WaitForPodsReady.Timeout.Duration)
		assert.Equal(t, 30*time.Minute, s.WaitForPodsReady.RecoveryTimeout.Duration)

		again, warned := mustLoad(t, printed(t, s))
		assert.True(t, equality.Semantic.DeepEqual(s, again), printed(t, again))
		assert.Empty(t, warned)
	}
}

func TestBadLaterFields(t *testing.T) {
	for text, want := range map[string]string{
		"resources: {quotaCheckStrategy: Ignore}":                                         `resources.quotaCheckStrategy: Unsupported value: "Ignore"`,
		"resources: {quotaCheckStrategy: true}":                                           "resources.quotaCheckStrategy: Invalid value: true: must be text",
		"resources: {quotaChekStrategy: IgnoreUndeclared}":                                `did you mean "quotaCheckStrategy"?`,
		"resources: {quotaCheckStrategy: IgnoreUndeclared, excludeResourcePrefixes: [a]}": "cannot be combined with excludeResourcePrefixes",
		"quotaCheckStrategy: IgnoreUndeclared":                                            "quotaCheckStrategy: Forbidden: unknown field",
		"multiKueue: {incrementalDispatcherConfig: {steps: 1}}":                           `did you mean "stepSize"?`,
	} {
		_, _, err := load(t, header(kueueV1beta2)+text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestGatesThatSwitchASetting(t *testing.T) {
	file := header(kueueV1beta2) + "resources: {quotaCheckStrategy: IgnoreUndeclared}\nwaitForPodsReady: {timeout: 1m}"
	s, warned := mustLoad(t, file, "--feature-gates=QuotaCheckStrategy=false,DisableWaitForPodsReady=true,TopologyAwareScheduling=false")
	assert.False(t, s.IgnoreUndeclared)
	assert.Nil(t, s.WaitForPodsReady)
	assert.ElementsMatch(t, []string{"resources.quotaCheckStrategy", "waitForPodsReady"}, warned)
	again, _ := mustLoad(t, printed(t, s))
	require.True(t, again.Gates.IgnoreTopology)

	s, warned = mustLoad(t, header(kueueV1beta2)+"resources: {quotaCheckStrategy: BlockUndeclared}", "--feature-gates=DisableWaitForPodsReady=false")
	assert.Equal(t, Default(), s)
	assert.Equal(t, []string{"DisableWaitForPodsReady=false"}, warned)
}

// Sluice always reports on cohorts, and its incremental dispatcher goes by the clusters' names.
func TestLaterGatesWarnOfWhatSluiceDoesNotDo(t *testing.T) {
	const order = "MultiKueueIncrementalDispatcherRespectConfigOrder"
	_, warned := mustLoad(t, header(kueueV1beta2), "--feature-gates=MetricsForCohorts=false,"+order+"=true")
	assert.Equal(t, []string{"MetricsForCohorts=false", order + "=true"}, warned)
	_, warned = mustLoad(t, header(kueueV1beta2), "--feature-gates=MetricsForCohorts=true,"+order+"=false")
	assert.Empty(t, warned)
}
