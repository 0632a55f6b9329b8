package delegation

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"sluice.dev/sluice/internal/host"
)

// namespaceStamp writes host.NamespaceUIDAnnotation on a new object, and keeps it as it is on an update.
type namespaceStamp struct {
	cached corev1listers.NamespaceLister
	live   corev1client.NamespaceInterface
}

var _ admission.MutationInterface = namespaceStamp{}

func (namespaceStamp) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (s namespaceStamp) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetNamespace() == "" || a.GetSubresource() != "" {
		return nil
	}
	object, err := meta.Accessor(a.GetObject())
	if err != nil {
		return err
	}
	uid, err := s.uidFor(ctx, a)
	if err != nil || uid == object.GetAnnotations()[host.NamespaceUIDAnnotation] {
		return err
	}
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{host.NamespaceUIDAnnotation: uid})
	if uid == "" {
		delete(annotations, host.NamespaceUIDAnnotation)
	}
	object.SetAnnotations(annotations)
	return nil
}

// uidFor is empty for an object that was made while Sluice stood alone.
func (s namespaceStamp) uidFor(ctx context.Context, a admission.Attributes) (string, error) {
	if a.GetOperation() == admission.Update {
		old, err := meta.Accessor(a.GetOldObject())
		if err != nil {
			return "", err
		}
		return old.GetAnnotations()[host.NamespaceUIDAnnotation], nil
	}
	namespace, err := s.cached.Get(a.GetNamespace())
	if err != nil {
		if namespace, err = s.live.Get(ctx, a.GetNamespace(), metav1.GetOptions{}); err != nil {
			return "", err
		}
	}
	return string(namespace.UID), nil
}
