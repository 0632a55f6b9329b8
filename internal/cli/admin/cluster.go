package admin

import (
	"context"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/host"
)

// Kinds that both commands deal with.
var (
	APIService         = schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}
	CRD                = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	ConfigMap          = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	MutatingWebhooks   = admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration")
	ValidatingWebhooks = admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration")
)

// Cluster is reached with the user's own credentials.
type Cluster struct {
	Address string
	// Namespace is Sluice's.
	Namespace string
	Typed     kubernetes.Interface
	Dynamic   dynamic.Interface
}

// Ref names an object.
type Ref struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
}

// RefTo names an object that has its kind filled in.
func RefTo(object runtime.Object) Ref {
	metadata := object.(metav1.Object)
	return Ref{Kind: object.GetObjectKind().GroupVersionKind(), Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
}

func (r Ref) String() string { return r.Kind.Kind + " " + path.Join(r.Namespace, r.Name) }

// Resource has to be known without discovery, which fails while an APIService has no server.
// Every kind that the commands touch has a regular plural.
func Resource(kind schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural
}

// For returns the client that reaches the object.
func (c *Cluster) For(r Ref) dynamic.ResourceInterface {
	return c.Dynamic.Resource(Resource(r.Kind)).Namespace(r.Namespace)
}

// Find returns nil for an object that is not there.
func (c *Cluster) Find(ctx context.Context, r Ref) (*unstructured.Unstructured, error) {
	object, err := c.For(r).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return nil, Failure("reading", r, err)
	}
	return object, nil
}

// Delete succeeds for an object that is not there.
func (c *Cluster) Delete(ctx context.Context, refs ...Ref) error {
	for _, r := range refs {
		if err := Failure("deleting", r, c.For(r).Delete(ctx, r.Name, metav1.DeleteOptions{})); err != nil {
			return err
		}
	}
	return nil
}

// Failure says what went wrong with which object. That the object is gone is no failure.
func Failure(doing string, r Ref, err error) error {
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, r, err)
}

// List returns those objects of a kind, in all namespaces, that keep accepts. It holds no others in memory for long.
func (c *Cluster) List(ctx context.Context, kind schema.GroupVersionKind, keep func(*unstructured.Unstructured) bool) (kept []*unstructured.Unstructured, err error) {
	err = connect.Each(ctx, c.For(Ref{Kind: kind}).List, metav1.ListOptions{}, func(object *unstructured.Unstructured) {
		if keep(object) {
			kept = append(kept, object)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", Resource(kind).GroupResource(), err)
	}
	return kept, nil
}

// KueueCRDs are there for as long as the API is Kueue's.
func (c *Cluster) KueueCRDs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	return c.List(ctx, CRD, func(crd *unstructured.Unstructured) bool {
		return Text(crd, "spec", "group") == kueue.GroupVersion.Group
	})
}

// Pause is the ConfigMap that exists while a migration is under way.
func (c *Cluster) Pause() Ref {
	return Ref{Kind: ConfigMap, Namespace: c.Namespace, Name: host.PauseConfigMap}
}

// LeadsToSluice reports whether an APIService is Sluice's. Kueue's have the same names.
// It is an error if it leads to a Sluice in another namespace.
func (c *Cluster) LeadsToSluice(apiService *unstructured.Unstructured) (bool, error) {
	if Text(apiService, "spec", "service", "name") != host.Name {
		return false, nil
	}
	if namespace := Text(apiService, "spec", "service", "namespace"); namespace != c.Namespace {
		return false, fmt.Errorf("this cluster's Sluice is in the namespace %s, not in %s; name it with --namespace", namespace, c.Namespace)
	}
	return true, nil
}

// Text returns a field that is a string, or "" if there is none.
func Text(object *unstructured.Unstructured, fields ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, fields...)
	return text
}

// Items returns the objects in a field that is a list. They are not copies.
func Items(object *unstructured.Unstructured, fields ...string) (items []*unstructured.Unstructured) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, fields...)
	list, _ := field.([]any)
	for _, item := range list {
		if content, ok := item.(map[string]any); ok {
			items = append(items, &unstructured.Unstructured{Object: content})
		}
	}
	return items
}

// Each works on a few items at a time, and returns every error, in the order of the items.
func Each[T any](items []T, do func(T) error) error {
	const concurrency = 16
	var group errgroup.Group
	group.SetLimit(concurrency)
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(item)
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait())...)
}
