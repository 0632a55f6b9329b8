// Package fence keeps a term that has been superseded from acting outside the store, which refuses its writes
// by itself. The check travels in the term's context, so code that passes its context on needs to know nothing of it.
//
// A process can still be paused between the check and the action. So an action also carries a precondition.
package fence

import (
	"context"
	"errors"
	"net/http"
)

type checkKey struct{}

// With returns a context for which Check calls check.
func With(ctx context.Context, check func(context.Context) error) context.Context {
	return context.WithValue(ctx, checkKey{}, check)
}

// Check fails unless the term of a context is known to be the latest. Outside a term of replicas it passes.
func Check(ctx context.Context) error {
	if check, ok := ctx.Value(checkKey{}).(func(context.Context) error); ok {
		return check(ctx)
	}
	return nil
}

// Transport makes the check before each request that may change something. It is for rest.Config.Wrap.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := Check(request.Context()); err != nil {
			if request.Body != nil {
				err = errors.Join(err, request.Body.Close())
			}
			return nil, err
		}
	}
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
