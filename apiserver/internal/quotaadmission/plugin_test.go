package quotaadmission

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/coverage"
)

type noTerm struct{ tenant.Enforcer }

func (noTerm) Review(context.Context, tenant.Request) error {
	return apierrors.NewServiceUnavailable("no term")
}

func TestWithoutALedger(t *testing.T) {
	const workloads = "count/workloads.kueue.x-k8s.io"
	for name, test := range map[string]struct {
		limit               corev1.ResourceName
		group, manager      string
		migrating, admitted bool
	}{
		"a limited kind":               {limit: workloads},
		"an administrator":             {limit: workloads, group: user.SystemPrivilegedGroup},
		"a user with Sluice's manager": {limit: workloads, manager: manifests.FieldManager},
		"another kind's limit":         {limit: "count/localqueues.kueue.x-k8s.io", admitted: true},
		"the manifests":                {limit: workloads, group: user.SystemPrivilegedGroup, manager: manifests.FieldManager, admitted: true},
		"a migration":                  {limit: workloads, migrating: true, admitted: true},
	} {
		plugin := Plugin{
			Enforcer: noTerm{}, Migrating: func() bool { return test.migrating },
			Limits: func(context.Context, string) ([]corev1.ResourceList, error) {
				return []corev1.ResourceList{{test.limit: {}}}, nil
			},
		}
		err := plugin.Validate(t.Context(), admission.NewAttributesRecord(
			new(kueue.Workload), nil, kueue.GroupVersion.WithKind("Workload"), "team", "w", kueue.GroupVersion.WithResource("workloads"), "",
			admission.Create, &metav1.CreateOptions{FieldManager: test.manager}, false, &user.DefaultInfo{Groups: []string{test.group}},
		), nil)
		require.Equal(t, test.admitted, err == nil, "%s: %v", name, err)
	}
}

// endedResponse is what HTTP/2 leaves to a handler whose request has timed out.
type endedResponse struct{ *httptest.ResponseRecorder }

func (endedResponse) SetReadDeadline(time.Time) error { panic("the response has ended") }

func TestAReviewThatHasTimedOutDoesNotPanic(t *testing.T) {
	response := endedResponse{httptest.NewRecorder()}
	WithRoute(nil, noTerm{}).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, coverage.Route, nil))
	require.Equal(t, http.StatusBadRequest, response.Code)
}
