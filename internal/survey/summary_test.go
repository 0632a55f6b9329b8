package survey

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
)

func tallies[T any](t *testing.T, documents ...string) []*tally {
	all := []*tally{}
	for _, document := range documents {
		object := new(T)
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), object))
		all = append(all, tallyOf(tallyOf(object)))
	}
	return all
}

func TestSummaries(t *testing.T) {
	nodes := tallies[corev1.Node](t,
		"{metadata: {name: a}, status: {allocatable: {cpu: 4}, conditions: [{type: Ready, status: 'True'}]}}",
		"{metadata: {name: declared}, status: {allocatable: {cpu: 2}}}",
		"{metadata: {name: down}, status: {allocatable: {cpu: 100}, conditions: [{type: Ready, status: Unknown}]}}",
		"{metadata: {name: cordoned}, spec: {unschedulable: true}, status: {allocatable: {cpu: 100}}}",
	)
	pods := tallies[corev1.Pod](t,
		"spec: {nodeName: a, containers: [{resources: {requests: {cpu: 1500m}}}]}",
		"spec: {nodeName: down, containers: [{resources: {requests: {cpu: 50}}}]}",
		"spec: {containers: [{resources: {requests: {cpu: 1}}}]}",
		"spec: {schedulingGates: [{name: quota}], containers: [{resources: {requests: {cpu: 50}}}]}",
	)
	const groups = "resourceGroups: [{flavors: [{resources: [{name: cpu, nominalQuota: 3}]}, {resources: [{name: cpu, nominalQuota: 5}]}]}]"
	const reserved = "status: {flavorsReservation: [{resources: [{name: cpu, total: 2}]}]}"
	queues := tallies[kueue.ClusterQueue](t, "{spec: {"+groups+"}, "+reserved+"}", "{spec: {stopPolicy: Hold, "+groups+"}, "+reserved+"}")
	cohorts := tallies[kueue.Cohort](t, "spec: {"+groups+"}")

	cpu := func(s *v1alpha1.ResourceSummary) []string {
		text := func(list corev1.ResourceList) string {
			return list.Name(corev1.ResourceCPU, resource.DecimalSI).String()
		}
		return []string{string(s.Source), text(s.Allocatable), text(s.Allocated), text(s.Allocating)}
	}
	require.Equal(t, []string{"Nodes", "6", "1500m", "1"}, cpu(summarize(nodes, pods, queues, cohorts)))
	require.EqualValues(t, 1, new(summarize(nodes, pods, nil, nil).Allocated[corev1.ResourcePods]).Value())
	require.Equal(t, []string{"Nodes", "6", "0", "0"}, cpu(summarize(nodes, []*tally{}, queues, cohorts)))
	require.Equal(t, []string{"Nodes", "6", "4", "0"}, cpu(summarize(nodes, nil, queues, cohorts)), "without Pods, reservations count")
	require.Equal(t, []string{"Quota", "16", "2", "0"}, cpu(summarize([]*tally{}, nil, queues, cohorts)))
	require.Nil(t, summarize(nil, pods, nil, nil))
}
