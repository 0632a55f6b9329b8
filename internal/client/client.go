// Package client is how controllers and the scheduler reach Sluice's objects: in process, with typed
// writes and one shared read-only copy of each object.
package client

import (
	"context"
	"errors"
	"net/http"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NamespaceFinalizer holds a standalone server's namespace until its contents are gone.
const NamespaceFinalizer = "sluice.dev/namespace-contents"

// Object is a pointer to an API object in its storage version. Its Go type tells its kind.
type Object interface {
	metav1.Object
	runtime.Object
}

// Client reads and writes the store. It never changes the objects that it is given, and its errors are
// those of the API. Updates are compare-and-swaps on the object's resource version.
type Client interface {
	Get(ctx context.Context, key Key) (Object, error)
	Create(ctx context.Context, object Object) error
	// QueueCreate is to Create what QueueStatusUpdate is to UpdateStatus.
	QueueCreate(ctx context.Context, object Object, done func(error))
	Update(ctx context.Context, object Object) error
	UpdateStatus(ctx context.Context, object Object) error
	// QueueStatusUpdate returns as soon as the write has its place, and later calls done once, from
	// another goroutine. Writes queued one after another are stored in that order, and share commits.
	QueueStatusUpdate(ctx context.Context, object Object, done func(error))
	// Delete deletes the object if it still has that resource version. An empty policy is the default.
	Delete(ctx context.Context, object Object, policy metav1.DeletionPropagation) error
	// DeleteAll deletes a namespace's objects of the example's kind.
	DeleteAll(ctx context.Context, example Object) error
}

// IsRefusal reports whether a write's error proves that nothing was stored. A timeout proves nothing.
func IsRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// IsFull reports a write that the store has no room for. It was not stored, and may succeed later.
func IsFull(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code == http.StatusInsufficientStorage
}

// Feed is the history of all objects but Events, in revision order across kinds.
type Feed interface {
	// Has reports whether the feed carries a kind.
	Has(kind schema.GroupKind) bool
	// Snapshot returns all objects as they are at one revision.
	Snapshot(ctx context.Context) (objects []Object, revision int64, err error)
	// Follow delivers the writes after a revision, until ctx ends or it fails.
	Follow(ctx context.Context, after int64, deliver func([]Write)) error
}

// Write is one step of a Feed.
type Write struct {
	Object  Object
	Deleted bool
}

// Key identifies an object.
type Key struct {
	Type            reflect.Type
	Namespace, Name string
}

// KeyOf returns an object's key.
func KeyOf(object Object) Key {
	return Key{Type: reflect.TypeOf(object), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// KeyFor returns the key that an object of type T would have.
func KeyFor[T Object](namespace, name string) Key {
	return Key{Type: reflect.TypeFor[T](), Namespace: namespace, Name: name}
}

// String is for logs.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Type.Elem().Name() + " " + k.Name
	}
	return k.Type.Elem().Name() + " " + k.Namespace + "/" + k.Name
}

// ShallowCopy returns a copy that shares the object's maps, slices and pointers.
func ShallowCopy[T runtime.Object](object T) T {
	original := reflect.ValueOf(object).Elem()
	clone := reflect.New(original.Type())
	clone.Elem().Set(original)
	return clone.Interface().(T)
}
