package auth

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/util/cert"

	"sluice.dev/sluice/internal/pki"
	"sluice.dev/sluice/internal/users"
	"sluice.dev/sluice/storage"
)

func TestCertificatesFromBeforeThereWereUsers(t *testing.T) {
	store, err := storage.Open(t.TempDir())
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer func() {
		stop()
		require.NoError(t, store.Run(ctx))
	}()
	stored, err := store.LoadOrCreate(ctx, "ca", pki.NewAuthority)
	require.NoError(t, err)
	authority, err := pki.ParseAuthority(stored)
	require.NoError(t, err)
	bundle, err := authority.Bundle()
	require.NoError(t, err)

	roster, err := users.Load(ctx, store)
	require.NoError(t, err)
	authenticator, err := NewAuthenticator(bundle, roster)
	require.NoError(t, err)
	groupsOf := func(name string) []string {
		pair, err := authority.Client(name, user.SystemPrivilegedGroup)
		require.NoError(t, err)
		request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/apis", nil)
		request.TLS = new(tls.ConnectionState)
		request.TLS.PeerCertificates, err = cert.ParseCertsPEM(pair.Certificate)
		require.NoError(t, err)
		if response, ok, _ := authenticator.AuthenticateRequest(request); ok {
			return response.User.GetGroups()
		}
		return nil
	}
	require.Contains(t, groupsOf("admin"), user.SystemPrivilegedGroup)
	require.Empty(t, groupsOf("unlisted"))
	require.NoError(t, roster.Remove(ctx, "admin"))
	require.Empty(t, groupsOf("admin"))
}
