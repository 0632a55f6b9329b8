package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant"
)

const (
	quotasPath = "/replica/quotas"
	// warningsTimeout is short because a quota is valid without its warnings.
	warningsTimeout = 3 * time.Second
)

// question is a call of tenant.Enforcer: Review if it has an object, and else Warnings.
// Replicas of two releases exchange it during an upgrade.
type question[Object any] struct {
	Resource metav1.GroupResource `json:"resource"`
	DryRun   bool                 `json:"dryRun,omitempty"`
	Object   Object               `json:"object,omitempty"`
	Old      Object               `json:"old,omitempty"`
	Hard     corev1.ResourceList  `json:"hard,omitempty"`
}

type answer struct {
	Warnings []string       `json:"warnings,omitempty"`
	Refusal  *metav1.Status `json:"refusal,omitempty"`
}

// Quotas returns an Enforcer that asks the leader's ledger, which is own while this replica leads.
func (l *Link) Quotas(own tenant.Enforcer) tenant.Enforcer { return quotas{link: l, own: own} }

type quotas struct {
	link *Link
	own  tenant.Enforcer
}

func (q quotas) Review(ctx context.Context, request tenant.Request) error {
	to := q.link.leader.Load()
	if to == nil {
		return q.own.Review(ctx, request)
	}
	_, err := q.link.ask(ctx, to, question[client.Object]{
		Resource: metav1.GroupResource(request.Resource), DryRun: request.DryRun, Object: request.Object, Old: request.Old,
	})
	return err
}

func (q quotas) Warnings(ctx context.Context, hard corev1.ResourceList) ([]string, error) {
	to := q.link.leader.Load()
	if to == nil {
		return q.own.Warnings(ctx, hard)
	}
	ctx, cancel := context.WithTimeout(ctx, warningsTimeout)
	defer cancel()
	return q.link.ask(ctx, to, question[client.Object]{Hard: hard})
}

func (l *Link) ask(ctx context.Context, to *leader, q question[client.Object]) (warnings []string, _ error) {
	ctx, cancel := to.bound(ctx)
	defer cancel()
	body, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, (&url.URL{Scheme: "https", Host: to.address, Path: quotasPath}).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set(tokenHeader, l.token)
	response, err := l.transport.RoundTrip(request)
	if err != nil {
		return nil, to.errSilent(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, to.errSilent(errors.New(response.Status))
	}
	var a answer
	if err := json.NewDecoder(response.Body).Decode(&a); err != nil {
		return nil, to.errSilent(err)
	}
	if a.Refusal != nil {
		return a.Warnings, &apierrors.StatusError{ErrStatus: *a.Refusal}
	}
	return a.Warnings, nil
}

// ServeQuotas answers the other replicas apart from the API's chain, whose limits they have applied already.
// newObject returns the type that the ledger expects for a resource.
func (l *Link) ServeQuotas(api http.Handler, own tenant.Enforcer, newObject func(schema.GroupResource) client.Object) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		if r.URL.Path != quotasPath || !l.isFromReplica(r) {
			api.ServeHTTP(response, r)
			return
		}
		var a answer
		var q question[json.RawMessage]
		err := json.NewDecoder(r.Body).Decode(&q)
		switch {
		case err != nil:
		case q.Object == nil:
			a.Warnings, err = own.Warnings(r.Context(), q.Hard)
		default:
			request := tenant.Request{Resource: schema.GroupResource(q.Resource), DryRun: q.DryRun}
			request.Object = newObject(request.Resource)
			if err = json.Unmarshal(q.Object, request.Object); err == nil && q.Old != nil {
				request.Old = newObject(request.Resource)
				err = json.Unmarshal(q.Old, request.Old)
			}
			if err == nil {
				err = own.Review(r.Context(), request)
			}
		}
		if err != nil {
			a.Refusal = responsewriters.ErrorToAPIStatus(err)
		}
		responsewriters.WriteRawJSON(http.StatusOK, a, response)
	})
}
