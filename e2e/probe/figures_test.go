package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/probe"
)

func TestFiguresAreMediansWithTheirSpread(t *testing.T) {
	run := func(burst, peak float64) probe.Figures {
		return probe.Figures{Burst: probe.Rate{PerSecond: burst}, PeakMiB: peak}
	}
	subjects := []*subject{
		{name: "Ours", runs: []probe.Figures{run(900, 50), run(400, 50), run(500, 50)}},
		{name: "Theirs", runs: []probe.Figures{run(120, 100), run(80, 300)}},
	}
	var table strings.Builder
	printFigures(&table, subjects)
	require.Contains(t, table.String(), "| Burst, admissions/s | 500 (400–900) | 5.0x | 100 (80.0–120) |\n")
	require.Contains(t, table.String(), "| Peak RSS, MiB | 50.0 | 1/4.0 | 200 (100–300) |\n")

	path := filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, writeChart(path, subjects))
	chart, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(chart), `width="40.0"`, "a fifth of the longest bar")
}
