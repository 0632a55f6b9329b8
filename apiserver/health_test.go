package apiserver

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"

	"sluice.dev/sluice/storage"
)

func TestWhichHealthChecksFail(t *testing.T) {
	store, err := storage.Open(t.TempDir())
	require.NoError(t, err)
	var config server.Config
	var leading bool
	addHealthChecks(&config, Config{Store: store, HasLeader: func() bool { return leading }})
	failing := func(checks []healthz.HealthChecker) (names []string) {
		for _, check := range checks {
			if check.Check(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)) != nil {
				names = append(names, check.Name())
			}
		}
		return names
	}
	require.Empty(t, failing(config.LivezChecks))
	require.Equal(t, []string{"leader"}, failing(config.ReadyzChecks))
	leading = true
	require.Empty(t, failing(config.ReadyzChecks))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.NoError(t, store.Run(stopped))
	require.Equal(t, []string{"storage"}, failing(config.HealthzChecks))
	require.Equal(t, []string{"storage"}, failing(config.LivezChecks))
	require.Equal(t, []string{"storage", "storage-writer"}, failing(config.ReadyzChecks))
}
