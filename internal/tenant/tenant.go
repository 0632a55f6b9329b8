// Package tenant is how serving asks about tenant quotas: ClusterResourceQuotas and ResourceQuotas.
//
// The packages below it have the answers. Three are pure: evaluator says what an object costs, mapping which
// quotas select a namespace, and ledger what is used and what fits. Package keeper runs them for one term.
package tenant

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
)

// Enforcer is all that serving asks of the term that keeps the ledger. Its errors are those of the API.
type Enforcer interface {
	// Review charges a write to the quotas on its namespace, or refuses it with a 403.
	// To review the same write again, even at the same time, costs nothing more.
	Review(ctx context.Context, request Request) error
	// Warnings has a sentence for each of the limits that will have no effect.
	Warnings(ctx context.Context, hard corev1.ResourceList) ([]string, error)
}

// Request is a write that is about to be stored.
type Request struct {
	Resource schema.GroupResource
	DryRun   bool
	// Object has its namespace, name and UID. One of Sluice's own is in its storage version, and any other is
	// of the type that its evaluator's New returns. Old is nil for a creation.
	Object, Old client.Object
}

type adoptionKey struct{}

// WithAdoption marks in-process writes that record work which runs already. They are counted, and never refused.
func WithAdoption(ctx context.Context) context.Context {
	return context.WithValue(ctx, adoptionKey{}, true)
}

// IsAdoption reports whether a context comes from WithAdoption.
func IsAdoption(ctx context.Context) bool { return ctx.Value(adoptionKey{}) != nil }

// MayMakeRoom reports whether a Workload whose creation a quota has refused should be tried again after a change.
func MayMakeRoom(change client.Change) bool {
	if change.Old == nil {
		return false
	}
	switch old := change.Old.(type) {
	case *kueue.Workload:
		return change.New == nil || evaluator.IsPending(old) && !evaluator.IsPending(change.New.(*kueue.Workload))
	case *quotav1.ClusterResourceQuota:
		return change.New == nil || old.Generation != change.New.GetGeneration()
	case *corev1.ResourceQuota:
		return change.New == nil || !equality.Semantic.DeepEqual(old.Spec, change.New.(*corev1.ResourceQuota).Spec)
	}
	return false
}

// RequestOf decodes what a host sends to a validating webhook.
func RequestOf(review *admissionv1.AdmissionRequest) (request Request, err error) {
	request.Resource = schema.GroupResource{Group: review.Resource.Group, Resource: review.Resource.Resource}
	request.DryRun = review.DryRun != nil && *review.DryRun
	decode := func(data []byte) (client.Object, error) {
		object := evaluator.For(request.Resource).New()
		// This decoder minds case, or a custom resource's field "Metadata" could stand in for its name.
		if err := json.Unmarshal(data, object); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("decoding an object of %s: %v", request.Resource, err))
		}
		object.SetNamespace(review.Namespace)
		return object, nil
	}
	if request.Object, err = decode(review.Object.Raw); err == nil && review.Operation == admissionv1.Update {
		request.Old, err = decode(review.OldObject.Raw)
	}
	return request, err
}
