// Package auth decides who a request is from and what it may do, when Sluice stands alone.
package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

const (
	// Checking a certificate's signature costs as much as the rest of a small request, so a verdict is kept a while.
	verdictLifetime = 10 * time.Second
	maxVerdicts     = 1024
)

func isHealthCheck(path string) bool {
	return path == "/healthz" || path == "/livez" || path == "/readyz"
}

// NewAuthenticator accepts client certificates that the bundle verifies. Without one, only health checks get through.
func NewAuthenticator(bundle []byte) (authenticator.Request, error) {
	options := x509request.DefaultVerifyOptions()
	options.Roots = x509.NewCertPool()
	if !options.Roots.AppendCertsFromPEM(bundle) {
		return nil, errors.New("the client CA bundle holds no certificate")
	}
	verifier := group.NewAuthenticatedGroupAdder(x509request.New(options, x509request.CommonNameUserConversion))
	verdicts := cache.NewLRUExpireCache(maxVerdicts)

	return authenticator.RequestFunc(func(request *http.Request) (*authenticator.Response, bool, error) {
		if request.TLS == nil || len(request.TLS.PeerCertificates) == 0 {
			anonymous := &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
			return &authenticator.Response{User: anonymous}, isHealthCheck(request.URL.Path), nil
		}
		// The handshake has proved that the client holds this certificate's key.
		certificate := string(request.TLS.PeerCertificates[0].Raw)
		if verdict, ok := verdicts.Get(certificate); ok {
			return verdict.(*authenticator.Response), true, nil
		}
		response, ok, err := verifier.AuthenticateRequest(request)
		if ok {
			verdicts.Add(certificate, response, verdictLifetime)
		}
		return response, ok, err
	}), nil
}

// NewAuthorizer lets administrators do anything, and everybody read the health checks.
func NewAuthorizer() authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		if slices.Contains(request.GetUser().GetGroups(), user.SystemPrivilegedGroup) || isHealthCheck(request.GetPath()) && request.IsReadOnly() {
			return authorizer.DecisionAllow, "", nil
		}
		return authorizer.DecisionNoOpinion, "only administrators have access", nil
	})
}
