// Package auth decides who a request is from and what it may do, when Sluice stands alone.
package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"

	"sluice.dev/sluice/apiserver/internal/healthpath"
	"sluice.dev/sluice/internal/users"
)

const (
	// Checking a certificate's signature costs as much as the rest of a small request, so a verdict is kept a while.
	verdictLifetime = 10 * time.Second
	maxVerdicts     = 1024
)

// Authenticator accepts the client certificates of the roster's users. Without one, only health checks get through.
type Authenticator struct {
	roster   *users.Roster
	verifier authenticator.Request
	verdicts *cache.LRUExpireCache
	// refreshes keeps a user who was removed from loading the store.
	refreshes *rate.Limiter
}

// NewAuthenticator verifies certificates with the bundle.
func NewAuthenticator(bundle []byte, roster *users.Roster) (*Authenticator, error) {
	options := x509request.DefaultVerifyOptions()
	options.Roots = x509.NewCertPool()
	if !options.Roots.AppendCertsFromPEM(bundle) {
		return nil, errors.New("the client CA bundle holds no certificate")
	}
	verifier := x509request.New(options, x509request.CommonNameUserConversion)
	return &Authenticator{roster: roster, verifier: verifier, verdicts: cache.NewLRUExpireCache(maxVerdicts), refreshes: rate.NewLimiter(10, 10)}, nil
}

// AuthenticateRequest takes the groups from the roster, whatever the certificate says.
func (a *Authenticator) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if !hasCertificate(r) {
		anonymous := &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
		return &authenticator.Response{User: anonymous}, healthpath.IsRoot(r.URL.Path), nil
	}
	subject, u, _, err := a.holder(r)
	if err != nil {
		return nil, false, err
	}
	info := &user.DefaultInfo{Name: u.Name, UID: u.UID, Groups: []string{user.AllAuthenticated}, Extra: subject.GetExtra()}
	if u.Admin {
		info.Groups = []string{user.SystemPrivilegedGroup, user.AllAuthenticated}
	}
	return &authenticator.Response{User: info}, true, nil
}

func hasCertificate(r *http.Request) bool { return r.TLS != nil && len(r.TLS.PeerCertificates) > 0 }

// holder asks the roster each time, so that a removal also counts on connections that are open.
func (a *Authenticator) holder(r *http.Request) (subject user.Info, u users.User, listed context.Context, err error) {
	if subject, err = a.verify(r); err != nil {
		return nil, u, nil, err
	}
	isListed := func() bool {
		u, listed = a.roster.Get(subject.GetName())
		return listed != nil && u.UID == subject.GetUID()
	}
	// Another replica may have added the user a moment ago.
	if !isListed() && (!a.refreshes.Allow() || a.roster.Refresh(r.Context()) != nil || !isListed()) {
		return nil, u, nil, fmt.Errorf("the user %q of this certificate was removed", subject.GetName())
	}
	return subject, u, listed, nil
}

func (a *Authenticator) verify(r *http.Request) (user.Info, error) {
	// The handshake has proved that the client holds this certificate's key.
	certificate := string(r.TLS.PeerCertificates[0].Raw)
	if verdict, ok := a.verdicts.Get(certificate); ok {
		return verdict.(user.Info), nil
	}
	response, ok, err := a.verifier.AuthenticateRequest(r)
	if !ok {
		return nil, errors.Join(errors.New("the certificate is not one of this server's"), err)
	}
	a.verdicts.Add(certificate, response.User, verdictLifetime)
	return response.User, nil
}

// EndOnRemoval ends a request when the holder of its certificate is removed, whomever they impersonate. A client can
// hold a request open and send its body later, so this comes after the body has been read.
func (a *Authenticator) EndOnRemoval(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if !hasCertificate(r) {
			next.ServeHTTP(response, r)
			return
		}
		_, _, listed, err := a.holder(r)
		if err != nil {
			http.Error(response, err.Error(), http.StatusUnauthorized)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(listed, cancel)()
		next.ServeHTTP(response, r.WithContext(ctx))
	})
}
