package apiserver

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"

	"sluice.dev/sluice/internal/stack"
)

// The generic server passes a write through three new goroutines. These are our first calls in each.

func growingHandler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		stack.Grow()
		next.ServeHTTP(response, r)
	})
}

func growingAuthenticator(next authenticator.Request) authenticator.Request {
	return authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		stack.Grow()
		return next.AuthenticateRequest(r)
	})
}

type growingCreater struct{ runtime.ObjectCreater }

func (c growingCreater) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	stack.Grow()
	return c.ObjectCreater.New(kind)
}
