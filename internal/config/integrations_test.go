package config

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMistakeInAJobKindIsNamed(t *testing.T) {
	example, err := os.ReadFile("../../examples/job-kind/sluice.yaml")
	require.NoError(t, err)
	s, warned := mustLoad(t, string(example))
	assert.Empty(t, warned)
	assert.Equal(t, "jobKinds", s.NeedingHost()[0].Setting)

	for _, c := range [][3]string{
		{"example.com/v1", "v1", "jobKinds[0].apiVersion: Invalid"},
		{"renders", "Renders", "jobKinds[0].resource: Invalid"},
		{"spec.paused", "paused", "jobKinds[0].suspend: Invalid"},
		{"spec.pod", "'spec.pods[0]'", "podSets[0].template: Invalid"},
		{"name: frames", "name: frames, each: spec.parts", "podSets[0].name: Forbidden"},
		{"name: frames, ", "", "podSets[0].name: Required"},
		{"self.spec.?frames.orValue(1)", "'two'", "podSets[0].count: Invalid value: \"'two'\": must be of type int, not string"},
		{"self.status.busy", "status.busy", "undeclared reference to 'status'"},
		{"> 0", ">", "jobKinds[0].active: Invalid"},
		{"active:", "activ:", `did you mean "active"`},
		{"    failed:", "    controller: me\n    failed:", "managedBy: Required"},
		{"jobKinds:", "integrations: {externalFrameworks: [Render.v1.example.com]}\njobKinds:", "externalFrameworks[0]: Duplicate"},
		{"jobKinds:", "integrations: {externalFrameworks: [Render]}\njobKinds:", "must be Kind.version.group"},
		{"jobKinds:", "integrations: {externalFrameworks: [RayJob.v1.ray.io]}\njobKinds:", "write integrations.frameworks without ray.io/rayjob"},
	} {
		_, _, err := load(t, strings.Replace(string(example), c[0], c[1], 1))
		assert.ErrorContains(t, err, c[2])
	}
}
