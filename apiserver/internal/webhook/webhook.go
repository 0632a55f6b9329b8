// Package webhook is the HTTP side of the webhooks that the host calls.
//
// A kube-apiserver shows webhooks no credentials unless its administrator configures that, so anybody who reaches
// the port may ask those under host.WebhookPath. That is safe because an answer is all that a request brings about.
package webhook

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"sluice.dev/sluice/internal/host"
)

const (
	// maxBodySize holds an object and its old version, each at the host's limit of 3 MiB.
	maxBodySize = 7 << 20
	// timeout is the longest that a host can be told to wait for a webhook.
	timeout = 30 * time.Second
)

// Handler answers for the webhook of that name.
type Handler func(ctx context.Context, name string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse

// ServeHTTP is for requests that pass no filter, and bounds their time itself.
func (h Handler) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), timeout)
	defer cancel()
	// It fails only on a connection that is closed, which the read then finds too.
	_ = http.NewResponseController(response).SetReadDeadline(time.Now().Add(timeout))
	h.Answer(response, request.WithContext(ctx))
}

// Answer is for requests behind the API's timeout filter. That may have ended the response already, and to set a
// deadline on it then would panic.
func (h Handler) Answer(response http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodPost {
		response.Header().Set("Allow", http.MethodPost)
		http.Error(response, "a webhook takes only POST", http.StatusMethodNotAllowed)
		return
	}
	var review admissionv1.AdmissionReview
	body, err := io.ReadAll(http.MaxBytesReader(response, request.Body, maxBodySize))
	if err == nil {
		err = json.Unmarshal(body, &review)
	}
	if err != nil {
		http.Error(response, "reading the AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}
	if review.Request == nil {
		http.Error(response, "the AdmissionReview has no request", http.StatusBadRequest)
		return
	}
	answer := *h(request.Context(), strings.TrimPrefix(request.URL.Path, host.WebhookPath), review.Request)
	answer.UID = review.Request.UID
	response.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// Nobody is left to tell of a failure.
	_ = json.NewEncoder(response).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &answer})
}
