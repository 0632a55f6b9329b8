package initialize

import (
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// TestPlan takes a Node from each line of a scenario.
func TestPlan(t *testing.T) {
	datadriven.RunTest(t, "testdata/plan", func(t *testing.T, d *datadriven.TestData) string {
		var nodes []*corev1.Node
		for line := range strings.Lines(d.Input) {
			var short struct {
				Name     string
				Labels   map[string]string
				Has      corev1.ResourceList
				Taints   []corev1.Taint
				Cordoned bool
				Ready    corev1.ConditionStatus
			}
			require.NoError(t, yaml.UnmarshalStrict([]byte(line), &short))
			node := &corev1.Node{Spec: corev1.NodeSpec{Taints: short.Taints, Unschedulable: short.Cordoned}}
			node.Name, node.Labels, node.Status.Allocatable = short.Name, short.Labels, short.Has
			if short.Ready != "" {
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: short.Ready}}
			}
			nodes = append(nodes, node)
		}
		documents, err := plan(nodes, "main", "default")
		if err != nil {
			return err.Error()
		}
		var out strings.Builder
		require.NoError(t, printDocuments(&out, documents))
		return out.String()
	})
}
