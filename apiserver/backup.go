package apiserver

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage"
)

// backupTimeout is how long a client may take to read a backup, which is in memory until then.
const backupTimeout = 30 * time.Minute

type backups struct {
	resource   schema.GroupResource
	store      *storage.Store
	authorizer authorizer.Authorizer
	serializer runtime.NegotiatedSerializer
}

// ServeHTTP holds the compressed copy in memory. So a full disk does not prevent a backup, a slow client
// pins no pages, and the reply has a length to show progress by.
func (b backups) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	var content bytes.Buffer
	err := b.allow(r)
	if err == nil {
		err = b.store.Backup(r.Context(), &content)
	}
	if err != nil {
		responsewriters.ErrorNegotiated(err, b.serializer, schema.GroupVersion{}, response, r)
		return
	}
	// Any other request has a shorter timeout, after which its connection must not be touched.
	if info, _ := request.RequestInfoFrom(r.Context()); info.Verb == "watch" {
		_ = http.NewResponseController(response).SetWriteDeadline(time.Now().Add(backupTimeout)) // It fails only if the client has gone.
	}
	response.Header().Set("Content-Type", "application/octet-stream")
	response.Header().Set("Content-Length", strconv.Itoa(content.Len()))
	size, err := content.WriteTo(response)
	user, _ := request.UserFrom(r.Context())
	klog.FromContext(r.Context()).Info("Sent a backup", "user", user.GetName(), "bytes", size, "complete", err == nil)
}

// allow asks for more than the route's own verb, which a role that reads everything has too: a backup holds keys.
func (b backups) allow(r *http.Request) error {
	user, _ := request.UserFrom(r.Context())
	decision, _, err := b.authorizer.Authorize(r.Context(), authorizer.AttributesRecord{
		User: user, ResourceRequest: true, Verb: "*", APIGroup: "*", APIVersion: "*", Resource: "*",
	})
	switch {
	case decision != authorizer.DecisionAllow:
		return apierrors.NewForbidden(b.resource, "", errors.Join(errors.New("only administrators, who may do anything, can take a backup"), err))
	case r.Method != http.MethodGet:
		return apierrors.NewMethodNotSupported(b.resource, r.Method)
	}
	return nil
}
