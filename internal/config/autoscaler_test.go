package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"

	"sluice.dev/sluice/apis/v1alpha1"
)

func withAutoscaler(fields string) string {
	return header(v1alpha1.APIVersion) + "clusterAutoscaler: {" + fields + "}"
}

func TestAutoscalerDefaults(t *testing.T) {
	s, warned := mustLoad(t, withAutoscaler("enabled: true"))
	assert.Empty(t, warned)
	assertYAML(t, `{enabled: true, mode: Builtin, expander: random, balanceSimilarNodeGroups: false, awsUseStaticInstanceList: false,
newPodScaleUpDelay: 0s, maxNodeProvisionTime: 15m0s, scaleDownUtilizationThreshold: "0.5", scaleDownDelayAfterAdd: 10m0s,
scaleDownUnneededTime: 10m0s, scaleDownUnreadyTime: 20m0s, ignoreDaemonSetsUtilization: false, skipNodesWithLocalStorage: true,
skipNodesWithSystemPods: true, skipNodesWithCustomControllerPods: true, cordonNodeBeforeTerminating: true, emitPerNodegroupMetrics: false}`,
		s.ClusterAutoscaler)
}

func TestAutoscalerKeepsWhatIsSet(t *testing.T) {
	const fields = `enabled: true, mode: External, expander: "priority,least-waste", balanceSimilarNodeGroups: true, awsUseStaticInstanceList: true,
  newPodScaleUpDelay: 1s, maxNodeProvisionTime: 2s, scaleDownUtilizationThreshold: "0", scaleDownDelayAfterAdd: 0s,
  scaleDownUnneededTime: 0s, scaleDownUnreadyTime: 0s, ignoreDaemonSetsUtilization: true, skipNodesWithLocalStorage: false,
  skipNodesWithSystemPods: false, skipNodesWithCustomControllerPods: false, cordonNodeBeforeTerminating: false, emitPerNodegroupMetrics: true,
  image: mine, kubernetesVersion: 1.22.5, cpuRequest: "0", memoryRequest: 1Gi, podAnnotations: {a: b}`
	s, warned := mustLoad(t, withAutoscaler(fields))
	assertYAML(t, "{"+fields+"}", s.ForHost(version.MajorMinor(1, 33)).ClusterAutoscaler)
	assert.Equal(t, []string{"clusterAutoscaler.awsUseStaticInstanceList"}, warned)

	again, _ := mustLoad(t, printed(t, s))
	assert.Equal(t, printed(t, s), printed(t, again))
}

func TestAutoscalerThatIsOffGetsNoDefaults(t *testing.T) {
	for fields, want := range map[string][]string{
		"enabled: false":                   nil,
		"":                                 {"clusterAutoscaler"},
		"expander: price":                  {"clusterAutoscaler"},
		"enabled: false, expander: random": {"clusterAutoscaler"},
	} {
		s, warned := mustLoad(t, withAutoscaler(fields))
		assert.Equal(t, Default(), s.ForHost(version.MajorMinor(1, 33)), fields)
		assert.NotContains(t, printed(t, s), "clusterAutoscaler", fields)
		assert.Equal(t, want, warned, fields)
	}
}

func TestBuiltinWarnsOfWhatOnlyExternalUses(t *testing.T) {
	s, warned := mustLoad(t, withAutoscaler("enabled: true, image: a, kubernetesVersion: 1.30.1, cpuRequest: 1, memoryRequest: 1, podAnnotations: {}"))
	assert.Equal(t, []string{
		"clusterAutoscaler.image", "clusterAutoscaler.kubernetesVersion", "clusterAutoscaler.cpuRequest", "clusterAutoscaler.memoryRequest", "clusterAutoscaler.podAnnotations",
	}, warned)
	assert.Equal(t, "clusterAutoscaler", s.NeedingHost()[0].Setting)
}

func TestAutoscalerImage(t *testing.T) {
	const repository = "registry.k8s.io/autoscaling/cluster-autoscaler:"
	for kubernetes, tag := range map[string]string{
		"1.9.0": "v1.24.0", "1.19.16": "v1.24.0", "1.20.0": "v1.20.1", "1.21.9": "v1.21.2", "1.22.5": "v1.22.2", "1.23.1": "v1.23.0",
		"1.24.3": "v1.24.0", "1.25.0": "v1.24.0", "1.26.2": "v1.26.0", "1.30": "v1.30.0", "v1.31.4+k3s1": "v1.31.0", "1.32.0": "v1.32.7",
		"v1.33.1-gke.100": "v1.33.5", "1.34.3": "v1.34.4", "1.35.0": "v1.35.1", "1.36.2": "v1.36.0", "1.37.2": "v1.36.0",
	} {
		named, _ := mustLoad(t, withAutoscaler("enabled: true, kubernetesVersion: '"+kubernetes+"'"))
		assert.Equal(t, repository+tag, named.ForHost(version.MajorMinor(1, 28)).ClusterAutoscaler.Image, kubernetes)

		unnamed, _ := mustLoad(t, withAutoscaler("enabled: true"))
		assert.Equal(t, repository+tag, unnamed.ForHost(version.MustParseGeneric(kubernetes)).ClusterAutoscaler.Image, kubernetes)
		assert.Empty(t, unnamed.ClusterAutoscaler.Image, "settings are never changed")
	}
}

func TestBadAutoscalerOptionIsNamed(t *testing.T) {
	for field, want := range map[string]string{
		"mode: external":                             `mode: Unsupported value: "external"`,
		"expander: price":                            `expander: Unsupported value: "price"`,
		"expander: 'priority,'":                      `expander: Unsupported value: ""`,
		"expander: 'priority,priority'":              `expander: Duplicate value: "priority"`,
		"expander: 'random,priority'":                `expander: Invalid value: "random,priority": random leaves one group`,
		"scaleDownUtilizationThreshold: 0.5":         "scaleDownUtilizationThreshold: Invalid value: 0.5: must be text, in quotes",
		"scaleDownUtilizationThreshold: '1.1'":       `scaleDownUtilizationThreshold: Invalid value: "1.1"`,
		"scaleDownUtilizationThreshold: 50%":         `scaleDownUtilizationThreshold: Invalid value: "50%"`,
		"scaleDownUtilizationThreshold: NaN":         `scaleDownUtilizationThreshold: Invalid value: "NaN"`,
		"newPodScaleUpDelay: -1s":                    "newPodScaleUpDelay: Invalid",
		"scaleDownDelayAfterAdd: 10":                 "scaleDownDelayAfterAdd: Invalid value: 10: must be a duration",
		"scaleDownUnneededTime: -1s":                 "scaleDownUnneededTime: Invalid",
		"scaleDownUnreadyTime: -1s":                  "scaleDownUnreadyTime: Invalid",
		"maxNodeProvisionTime: 0s":                   "maxNodeProvisionTime: Invalid",
		"kubernetesVersion: latest":                  `kubernetesVersion: Invalid value: "latest"`,
		"kubernetesVersion: 2.1.0":                   `kubernetesVersion: Invalid value: "2.1.0"`,
		"image: a b":                                 "image: Invalid",
		"mode: External, cpuRequest: -1":             "cpuRequest: Invalid",
		"mode: External, podAnnotations: {'a b': c}": "podAnnotations: Invalid",
	} {
		_, _, err := load(t, withAutoscaler("enabled: true, "+field))
		require.ErrorContains(t, err, "clusterAutoscaler."+want, field)
	}
}
