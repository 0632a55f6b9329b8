package admin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestShowsOnlyWarningsThatTheUserCanActOn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("Warning", `299 - "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"`)
		w.Header().Add("Warning", `299 - "a policy objects"`)
		w.WriteHeader(http.StatusNotFound)
	}))
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, nil, 0o600))

	command := new(cobra.Command)
	Bind(command, func(ctx context.Context, cluster *Cluster, _ *Console) error {
		return cluster.Delete(ctx, Ref{Kind: corev1.SchemeGroupVersion.WithKind("Endpoints"), Namespace: "n", Name: "e"})
	})
	var stderr strings.Builder
	command.SetErr(&stderr)
	command.SetArgs([]string{"--kubeconfig", kubeconfig, "--server", server.URL})
	require.NoError(t, command.ExecuteContext(t.Context()))
	assert.Equal(t, "Warning: a policy objects\n", stderr.String())
}
