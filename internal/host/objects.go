package host

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
)

func named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// ResourceOf is for built-in objects that state their kind.
func ResourceOf(object runtime.Object) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
	return resource
}

// Apply sends one of Sluice's own objects by server-side apply, with force.
func Apply(ctx context.Context, client dynamic.Interface, object runtime.Object, dryRun ...string) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	u := &unstructured.Unstructured{Object: content}
	options := metav1.ApplyOptions{FieldManager: Name, Force: true, DryRun: dryRun}
	if _, err := client.Resource(ResourceOf(object)).Namespace(u.GetNamespace()).Apply(ctx, u.GetName(), u, options); err != nil {
		return fmt.Errorf("applying %s %s: %w", u.GetKind(), u.GetName(), err)
	}
	return nil
}

// Watch follows the metadata of one object until ctx ends, or of all if name is empty. It returns once the
// store is filled. changed must not block.
func (h *Host) Watch(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, changed func()) (cache.Store, error) {
	client, err := metadata.NewForConfig(h.Config)
	if err != nil {
		return nil, err
	}
	informer := metadatainformer.NewFilteredMetadataInformer(client, resource, namespace, 0, nil, func(options *metav1.ListOptions) {
		if name != "" {
			options.FieldSelector = named(name)
		}
	}).Informer()
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitFor(ctx, "", informer.HasSyncedChecker()) {
		return nil, ctx.Err()
	}
	return informer.GetStore(), nil
}

// Signal tells one goroutine that something has changed since it last looked.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
