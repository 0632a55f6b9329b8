// Package inform joins client-go's clients, informers and handlers in the ways that Sluice needs again and again.
package inform

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// OnChange calls handle for each change to an informer's objects, which are all of type T. Of old and now, one is nil
// for a creation or a deletion. After a deletion that the watch has missed, old is the version that it saw last.
func OnChange[T cache.Object](informer cache.SharedIndexInformer, handle func(old, now T)) error {
	var none T
	_, err := cache.NewTypedSharedIndexInformer[T](informer).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc:    func(now T) { handle(none, now) },
		UpdateFunc: handle,
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			if deleted.OptionalObj != none {
				handle(deleted.OptionalObj, none)
			}
		},
	})
	return err
}

// Client is a typed, dynamic or metadata client of one resource.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// ListWatch reaches the objects of a client.
func ListWatch[List runtime.Object](client Client[List]) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
}

// Current has the objects that a label selector picks, or all if that is empty. Its lists have every write that has been
// acknowledged, where an informer would make do with any version.
func Current(all *cache.ListWatch, selector string) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.ResourceVersion = selector, ""
			return all.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return all.WatchWithContext(ctx, options)
		},
	}
}
