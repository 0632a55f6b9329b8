package auth

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/users"
)

// addedAnnotation names the new user in the audit log, which has no bodies for a route that is no resource.
const addedAnnotation = "sluice.dev/added-user"

// UsersHandler serves users.Path and what is below it. No member has a rule for those.
func UsersHandler(roster *users.Roster, serializer runtime.NegotiatedSerializer) http.Handler {
	refuse := func(err error, response http.ResponseWriter, r *http.Request) {
		responsewriters.ErrorNegotiated(err, serializer, schema.GroupVersion{}, response, r)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+users.Path, func(response http.ResponseWriter, _ *http.Request) {
		responsewriters.WriteRawJSON(http.StatusOK, roster.List(), response)
	})
	mux.HandleFunc("POST "+users.Path, func(response http.ResponseWriter, r *http.Request) {
		var u users.User
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&u); err != nil {
			refuse(apierrors.NewBadRequest("reading the user: "+err.Error()), response, r)
			return
		}
		credentials, err := roster.Add(r.Context(), u)
		if err != nil {
			refuse(err, response, r)
			return
		}
		audit.AddAuditAnnotation(r.Context(), addedAnnotation, u.Name)
		klog.FromContext(r.Context()).Info("Added a user", "name", u.Name, "admin", u.Admin, "namespaces", u.Namespaces)
		responsewriters.WriteRawJSON(http.StatusCreated, credentials, response)
	})
	mux.HandleFunc("DELETE "+users.Path+"/{name}", func(response http.ResponseWriter, r *http.Request) {
		if err := roster.Remove(r.Context(), r.PathValue("name")); err != nil {
			refuse(err, response, r)
			return
		}
		klog.FromContext(r.Context()).Info("Removed a user", "name", r.PathValue("name"))
		response.WriteHeader(http.StatusNoContent)
	})
	return mux
}
