package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
)

func TestEmitPerNodegroupMetrics(t *testing.T) {
	for perGroup, want := range map[bool][]string{
		false: {
			`sluice_autoscaler_nodes{state="ready"} 5`, `sluice_autoscaler_groups{reason="AtMaximum"} 2`,
			`sluice_autoscaler_decisions_total{reason="ScaledUp"} 2`, `sluice_autoscaler_decided_nodes_total{reason="ScaledUp"} 5`,
		},
		true: {
			`sluice_autoscaler_nodes{node_group="a",state="ready"} 2`, `sluice_autoscaler_groups{node_group="b",reason="AtMaximum"} 1`,
			`sluice_autoscaler_decisions_total{node_group="a",reason="ScaledUp"} 1`, `sluice_autoscaler_decided_nodes_total{node_group="b",reason="ScaledUp"} 3`,
		},
	} {
		settings := config.Default()
		settings.ClusterAutoscaler = &v1alpha1.ClusterAutoscaler{EmitPerNodegroupMetrics: &perGroup}
		r, err := New(settings, nil)
		require.NoError(t, err)
		scrape := func() string {
			response := httptest.NewRecorder()
			r.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
			return response.Body.String()
		}
		assert.NotContains(t, scrape(), "sluice_autoscaler")

		var groups []*v1alpha1.NodeGroup
		for name, size := range map[string]int32{"a": 2, "b": 3} {
			groups = append(groups, &v1alpha1.NodeGroup{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodeGroupSpec{MaxSize: &size},
				Status: v1alpha1.NodeGroupStatus{ReadyNodes: size, Conditions: []metav1.Condition{{Type: v1alpha1.NodeGroupCanGrow, Reason: "AtMaximum"}}},
			})
			r.Autoscaling.Decided(name, "ScaledUp", size)
		}
		r.Autoscaling.Planned(groups, time.Second)
		for _, line := range append(want, "sluice_autoscaler_plan_duration_seconds_sum 1") {
			assert.Contains(t, scrape(), "\n"+line+"\n")
		}
		r.Autoscaling.Forget()
		assert.NotContains(t, scrape(), "sluice_autoscaler_nodes")
	}
}
