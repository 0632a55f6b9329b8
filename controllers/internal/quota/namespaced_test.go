package quota

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/keeper"
)

// A host may yet grant the permission, and no change to the quota would tell of that.
func TestAStatusThatTheHostRefusesIsTriedAgain(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no permission", http.StatusForbidden) }))
	defer server.Close()
	c := new(namespacedController)
	c.Host = &host.Host{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}
	var report keeper.Report
	report.Total = corev1.ResourceList{evaluator.PendingWorkloads: resource.MustParse("1")}

	err := c.writeBesideHost(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "limits"}}, report)
	require.ErrorContains(t, err, "no permission")
	require.False(t, client.IsRefusal(err))
}
