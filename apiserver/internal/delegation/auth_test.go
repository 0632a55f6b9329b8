package delegation

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
)

// A watch has no deadline of its own while it is authorized.
func TestAnAccessReviewHasATimeout(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(response, `{"status":{"allowed":true,"reason":%q}}`, r.URL.Query().Get("timeout"))
	}))
	defer host.Close()
	var config server.Config
	require.NoError(t, Authorize(&config, &rest.Config{Host: host.URL}))
	decision, timeout, err := config.Authorization.Authorizer.Authorize(t.Context(), authorizer.AttributesRecord{
		User: &user.DefaultInfo{Name: "alice"}, ResourceRequest: true, Verb: "watch", Resource: "workloads",
	})
	require.NoError(t, err)
	require.Equal(t, authorizer.DecisionAllow, decision)
	require.Equal(t, "10s", timeout)
}
