package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/probe"
)

func TestDecidesAsKueueDid(t *testing.T) {
	t.Parallel()
	fair := []string{"--config", "testdata/fair.yaml"}
	for file, flags := range map[string][]string{"quota.jsonl": nil, "pod-sets.jsonl": nil, "preempt.jsonl": nil, "fair.jsonl": fair} {
		t.Run(file, func(t *testing.T) {
			scenarios, err := probe.ReadLines[probe.Scenario]("testdata/" + file)
			require.NoError(t, err)
			differences, err := probe.Replay(t.Context(), serve(t, flags...).Config, scenarios)
			require.NoError(t, err)
			for _, difference := range differences {
				t.Error(difference)
			}
		})
	}
}

func TestJudgesObjectsAsKueueDid(t *testing.T) {
	t.Parallel()
	client, err := probe.Connect(t.Context(), serve(t).Config, "objects")
	require.NoError(t, err)
	for _, file := range []string{"objects.jsonl", "mutations.jsonl"} {
		cases, err := probe.ReadLines[probe.ObjectCase]("testdata/" + file)
		require.NoError(t, err)
		for _, c := range cases {
			verdict, err := client.Judge(t.Context(), c.Object)
			require.NoError(t, err, c.Name)
			assert.Equal(t, c.Answer, verdict, c.Name)
		}
	}
}
