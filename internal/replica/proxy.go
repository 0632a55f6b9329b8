package replica

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
)

const userHeader = "Sluice-Replica-User"

// Proxy passes some of the API's requests on to the leader, whole, and with the user whom this replica has found.
// The leader authorizes them again, and never passes them further.
func (l *Link) Proxy(api http.Handler, isForLeader func(*request.RequestInfo) bool, serializer runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		to := l.leader.Load()
		if info, _ := request.RequestInfoFrom(r.Context()); to == nil || !isForLeader(info) || l.isFromReplica(r) {
			api.ServeHTTP(response, r)
			return
		}
		ctx, cancel := to.bound(r.Context())
		defer cancel()
		who, _ := request.UserFrom(ctx)
		encoded, _ := json.Marshal(user.DefaultInfo{Name: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: who.GetExtra()}) // It has only strings.
		proxy := httputil.ReverseProxy{
			Transport: l.transport,
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(&url.URL{Scheme: "https", Host: to.address})
				r.SetXForwarded()
				r.Out.Header.Set(tokenHeader, l.token)
				r.Out.Header.Set(userHeader, base64.StdEncoding.EncodeToString(encoded))
			},
			// Both servers' filters set some headers, such as the audit ID.
			ModifyResponse: func(answer *http.Response) error {
				for name := range response.Header() {
					answer.Header.Del(name)
				}
				return nil
			},
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
				responsewriters.ErrorNegotiated(to.errSilent(err), serializer, schema.GroupVersion{}, response, r)
			},
		}
		proxy.ServeHTTP(response, r.WithContext(ctx))
	})
}

// AuthenticateRequest accepts the user of a request that another replica has passed on.
func (l *Link) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if !l.isFromReplica(r) {
		return nil, false, nil
	}
	who := new(user.DefaultInfo)
	encoded, err := base64.StdEncoding.DecodeString(r.Header.Get(userHeader))
	if err == nil {
		err = json.Unmarshal(encoded, who)
	}
	return &authenticator.Response{User: who}, err == nil, err
}
