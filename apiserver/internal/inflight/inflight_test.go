package inflight

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"

	"sluice.dev/sluice/internal/limits"
)

func TestEachUserHasLanesOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var entered, refused atomic.Int32
		var clients sync.WaitGroup
		finish := make(chan struct{})
		limiter := New(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			entered.Add(1)
			<-finish
		}), func(r *http.Request, _ *request.RequestInfo) bool { return r.URL.Path == "/watch" }, scheme.Codecs)
		// send returns how many requests have entered and been refused since the last call.
		send := func(n int, name, method, path, body string) [2]int32 {
			for range n {
				clients.Go(func() {
					ctx, response := request.WithUser(t.Context(), &user.DefaultInfo{Name: name}), httptest.NewRecorder()
					limiter.ServeHTTP(response, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)))
					if response.Code == http.StatusTooManyRequests {
						refused.Add(1)
					}
				})
			}
			synctest.Wait()
			return [2]int32{entered.Swap(0), refused.Swap(0)}
		}
		require.Equal(t, [2]int32{limits.ReadsAtOnce, 3}, send(limits.RequestsOfUser+3, "ada", http.MethodGet, "/apis", ""))
		require.Equal(t, [2]int32{limits.WatchesOfUser, 1}, send(limits.WatchesOfUser+1, "ada", http.MethodGet, "/watch", ""))
		require.Equal(t, [2]int32{1, 0}, send(1, "ada", http.MethodGet, "/readyz", ""))
		require.Equal(t, [2]int32{limits.WritesAtOnce, 0}, send(limits.WritesAtOnce, "ada", http.MethodPost, "/apis", "{}"))
		require.Equal(t, [2]int32{1, 0}, send(1, "grace", http.MethodGet, "/apis", ""))

		time.Sleep(limits.WaitForTurn)
		require.Equal(t, [2]int32{0, limits.RequestsOfUser - limits.ReadsAtOnce}, send(0, "", "", "", ""))
		require.Equal(t, [2]int32{4, 0}, send(5, "grace", http.MethodPost, "/apis", strings.Repeat(" ", 1<<20)), "large bodies")
		close(finish)
		clients.Wait()
		require.Equal(t, [2]int32{1, 0}, send(0, "", "", "", ""), "the one that waited")
		require.Empty(t, limiter.lanes)
	})
}
