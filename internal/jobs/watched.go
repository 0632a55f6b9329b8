package jobs

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

const jobIndex = "job"

// watched is one kind's objects.
type watched struct {
	Queuer
	installed atomic.Bool
	// open is nil while a custom kind is not watched.
	open atomic.Pointer[informers]
	none cache.Indexer
	// catchingUp keeps the workers from a kind that has missed the term's recovery, until it has had its own.
	catchingUp atomic.Bool
}

type informers struct {
	jobs     cache.SharedIndexInformer
	referred map[schema.GroupVersionResource]cache.SharedIndexInformer
	stop     func()
}

func newWatched(queuer Queuer) *watched {
	w := &watched{Queuer: queuer}
	w.none = cache.NewIndexer(cache.MetaNamespaceKeyFunc, w.indexers())
	w.installed.Store(!queuer.Kind().Custom)
	if referrer, refers := queuer.(Referrer); refers {
		w.Queuer = referrer.With(w.lookup)
	}
	return w
}

func (w *watched) indexers() cache.Indexers {
	return cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		jobIndex:             func(object any) ([]string, error) { return []string{w.keyOf(object.(Object)).String()}, nil },
	}
}

func (w *watched) keyOf(object Object) key {
	return key{w.Kind().GroupKind(), object.GetNamespace(), w.NameOf(object)}
}

func (w *watched) objects() cache.Indexer {
	if open := w.open.Load(); open != nil {
		return open.jobs.GetIndexer()
	}
	return w.none
}

func (w *watched) isUnreadable() bool { return w.installed.Load() && w.open.Load() == nil }

func (w *watched) lookup(resource schema.GroupVersionResource, namespace, name string) *unstructured.Unstructured {
	if open := w.open.Load(); open != nil {
		item, _, _ := open.referred[resource].GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
		found, _ := item.(*unstructured.Unstructured)
		return found
	}
	return nil
}

// close reports whether the kind was watched.
func (w *watched) close() bool {
	open := w.open.Swap(nil)
	if open != nil {
		open.stop()
	}
	return open != nil
}

// onWatchError gives up on the first list of a custom kind. Recovery cannot do without Kubernetes' own, and waits.
func (w *watched) onWatchError(giveUp context.CancelCauseFunc) cache.WatchErrorHandlerWithContext {
	return func(ctx context.Context, reflector *cache.Reflector, err error) {
		if w.Kind().Custom && w.open.Load() == nil {
			giveUp(err)
		} else if !apierrors.IsNotFound(err) {
			cache.DefaultWatchErrorHandler(ctx, reflector, err)
		}
	}
}
