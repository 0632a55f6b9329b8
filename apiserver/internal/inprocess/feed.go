package inprocess

import (
	"context"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/storage"
)

const retryDelay = time.Second

// Feed yields objects that it shares with the store, which serves reads from them.
type Feed struct {
	store     *storage.Store
	resources map[schema.GroupResource]*registry.Resource
}

var _ client.Feed = (*Feed)(nil)

// NewFeed carries those of the resources that are cached.
func NewFeed(resources []*registry.Resource, store *storage.Store) *Feed {
	f := &Feed{store: store, resources: map[schema.GroupResource]*registry.Resource{}}
	for _, r := range resources {
		if r.Cached() {
			f.resources[r.Resource().GroupResource()] = r
		}
	}
	return f
}

// Has implements client.Feed.
func (f *Feed) Has(kind schema.GroupKind) bool {
	for _, r := range f.resources {
		if r.Kind().GroupKind() == kind {
			return true
		}
	}
	return false
}

// Snapshot implements client.Feed. It waits out an outage of the store, and a watch cache that has yet to recover from one.
func (f *Feed) Snapshot(ctx context.Context) (objects []client.Object, revision int64, err error) {
	err = wait.PollUntilContextCancel(ctx, retryDelay, true, func(ctx context.Context) (bool, error) {
		objects, revision, err = f.snapshot(ctx)
		if storage.IsPassing(err) || apierrors.IsTimeout(err) || apierrors.IsTooManyRequests(err) || apierrors.IsResourceExpired(err) {
			klog.FromContext(ctx).Error(err, "Could not read the stored objects; will try again")
			return false, nil
		}
		return true, err
	})
	return objects, revision, err
}

func (f *Feed) snapshot(ctx context.Context) (objects []client.Object, revision int64, err error) {
	if revision, err = f.store.Sync(ctx); err != nil {
		return nil, 0, err
	}
	for name, r := range f.resources {
		list, err := r.Main.List(request.WithNamespace(ctx, metav1.NamespaceAll), &metainternalversion.ListOptions{
			ResourceVersion: strconv.FormatInt(revision, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		})
		if err == nil {
			// Without its own allocation, one item would keep the whole list alive.
			err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
				objects = append(objects, item.(client.Object))
				return nil
			})
		}
		if err != nil {
			return nil, 0, fmt.Errorf("listing %s: %w", name, err)
		}
	}
	return objects, revision, f.share(objects)
}

// share follows each snapshot. The next one then decodes only what has changed, and the store holds no objects but the latest one's.
func (f *Feed) share(objects []client.Object) error {
	if f.store.Shared() {
		return nil // It would take none.
	}
	decoded := make(map[int64]runtime.Object, len(objects))
	for _, object := range objects {
		own, err := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
		if err != nil {
			return err
		}
		decoded[own] = object
	}
	f.store.ShareAll(decoded)
	return nil
}

// Follow implements client.Feed.
func (f *Feed) Follow(ctx context.Context, after int64, deliver func([]client.Write)) error {
	return f.store.Follow(ctx, after, func(changes []storage.Change) error {
		var writes []client.Write
		for _, change := range changes {
			r := f.resources[change.Resource]
			if r == nil {
				continue
			}
			decoded, err := runtime.Decode(r.Codec, change.Data)
			if err != nil {
				return fmt.Errorf("decoding revision %d, of %s: %w", change.Revision, change.Resource, err)
			}
			object := decoded.(client.Object)
			object.SetResourceVersion(strconv.FormatInt(change.Revision, 10))
			f.store.Share(change, object)
			writes = append(writes, client.Write{Object: object, Deleted: change.Deleted})
		}
		if len(writes) > 0 {
			deliver(writes)
		}
		return nil
	})
}
