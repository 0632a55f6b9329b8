package build

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestChartHasThisVersion(t *testing.T) {
	text, err := os.ReadFile("../../deploy/chart/Chart.yaml")
	require.NoError(t, err)
	var chart struct{ Version, AppVersion string }
	require.NoError(t, yaml.Unmarshal(text, &chart))
	assert.Equal(t, Version, chart.Version)
	assert.Equal(t, Version, chart.AppVersion)
}
