package storage

import (
	"context"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

func TestChecksStoreNothingAndFailOnceClosed(t *testing.T) {
	s, err := Open(t.TempDir())
	require.NoError(t, err)
	_, err = s.LoadOrCreate(t.Context(), "name", func() ([]byte, error) { return []byte("value"), nil })
	require.NoError(t, err)
	revision := s.Revision()
	require.NoError(t, s.CheckReads(t.Context()))
	require.NoError(t, s.CheckWrites(t.Context()))

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s.Collectors()...)
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		values[family.GetName()] = family.Metric[0].GetGauge().GetValue() + float64(family.Metric[0].GetHistogram().GetSampleCount())
	}
	require.Equal(t, 1.0, values["sluice_storage_commit_duration_seconds"], "commits")
	require.Equal(t, float64(revision), values["sluice_storage_revision"])
	require.Positive(t, values["sluice_storage_file_size_bytes"])

	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.NoError(t, s.Run(stopped))
	require.ErrorContains(t, s.CheckReads(t.Context()), "closed")
	require.ErrorContains(t, s.CheckWrites(t.Context()), "closed")
}
