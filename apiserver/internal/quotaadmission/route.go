package quotaadmission

import (
	"context"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"sluice.dev/sluice/apiserver/internal/webhook"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/coverage"
)

// WithRoute answers the host's reviews. A review holds quota and its answer tells usage, so unlike the other
// webhooks this one belongs behind authentication and authorization.
func WithRoute(api http.Handler, enforcer tenant.Enforcer) http.Handler {
	reviews := webhook.Handler(func(ctx context.Context, _ string, review *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		request, err := tenant.RequestOf(review)
		if err == nil {
			err = enforcer.Review(ctx, request)
		}
		if err != nil {
			return &admissionv1.AdmissionResponse{Result: responsewriters.ErrorToAPIStatus(err)}
		}
		return &admissionv1.AdmissionResponse{Allowed: true}
	})
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if request.URL.Path == coverage.Route {
			reviews.Answer(response, request)
		} else {
			api.ServeHTTP(response, request)
		}
	})
}
