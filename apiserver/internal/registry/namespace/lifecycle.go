package namespace

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// Lifecycle admits new objects only to live namespaces, and protects the default one.
// It reads the registry, where Kubernetes' plugin needs an informer and a client.
type Lifecycle struct{ Namespaces rest.Getter }

var _ admission.ValidationInterface = Lifecycle{}

// Handles implements admission.Interface.
func (Lifecycle) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Delete
}

// Validate implements admission.ValidationInterface.
func (l Lifecycle) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetResource().GroupResource() == corev1.Resource("namespaces") {
		if old, ok := a.GetOldObject().(*corev1.Namespace); ok && old.Name == metav1.NamespaceDefault {
			return apierrors.NewForbidden(corev1.Resource("namespaces"), old.Name, errors.New("this namespace may not be deleted"))
		}
		return nil
	}
	if a.GetOperation() != admission.Create || a.GetNamespace() == "" {
		return nil
	}
	// The request's own info would put its resource into a not-found error.
	ctx = request.WithRequestInfo(ctx, &request.RequestInfo{Resource: "namespaces"})
	// A watch cache is enough for a yes: the namespace controller removes what slips in late.
	for _, resourceVersion := range []string{"0", ""} {
		namespace, err := l.Namespaces.Get(ctx, a.GetNamespace(), &metav1.GetOptions{ResourceVersion: resourceVersion})
		if err == nil && namespace.(*corev1.Namespace).DeletionTimestamp == nil {
			return nil
		} else if err != nil && resourceVersion == "" {
			return err
		}
	}
	refusal := apierrors.NewForbidden(a.GetResource().GroupResource(), a.GetName(), fmt.Errorf("namespace %s is being terminated", a.GetNamespace()))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace"}}
	return refusal
}
