package fence

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASupersededTermOnlyReads(t *testing.T) {
	reached := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { reached <- r.Method }))
	defer server.Close()
	send := func(ctx context.Context, method string) error {
		request, err := http.NewRequestWithContext(ctx, method, server.URL, http.NoBody)
		require.NoError(t, err)
		response, err := Transport(server.Client().Transport).RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	errLate := errors.New("late")
	superseded := context.WithoutCancel(With(t.Context(), func(context.Context) error { return errLate }))
	require.ErrorIs(t, send(superseded, http.MethodPatch), errLate)
	require.NoError(t, send(superseded, http.MethodGet))
	require.NoError(t, send(t.Context(), http.MethodDelete))
	require.Equal(t, []string{http.MethodGet, http.MethodDelete}, []string{<-reached, <-reached})
}
