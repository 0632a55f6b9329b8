package client

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
)

// Change is a creation if Old is nil, a deletion if New is nil, and else an update.
type Change struct{ Old, New Object }

// Latest is the object as last known.
func (c Change) Latest() Object {
	if c.New == nil {
		return c.Old
	}
	return c.New
}

// Cache follows a Feed. It stands in for a set of informers, and differs in one way: at any moment
// it shows all kinds as of a single revision. Its objects are shared, and must not be changed.
type Cache struct {
	feed     Feed
	revision int64
	// mirrored is the types that come from Mirror, of which the feed knows nothing.
	mirrored map[reflect.Type]bool

	// delivering keeps listeners from missing a change, or hearing of it twice, as they join.
	delivering sync.Mutex
	listeners  []func([]Change)

	lock sync.RWMutex
	// objects is by namespace, kind and name.
	objects map[string]map[reflect.Type]map[string]Object
}

// NewCache returns a cache that is already filled. Run keeps it current.
func NewCache(ctx context.Context, feed Feed) (*Cache, error) {
	c := &Cache{feed: feed, mirrored: map[reflect.Type]bool{}, objects: map[string]map[reflect.Type]map[string]Object{}}
	return c, c.reload(ctx)
}

// Run follows the feed until ctx ends.
func (c *Cache) Run(ctx context.Context) error {
	for {
		err := c.feed.Follow(ctx, c.revision, c.apply)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The error is the context's own.
		}
		// A process that was frozen for minutes can find its place in the history compacted.
		klog.FromContext(ctx).Error(err, "Lost the history of changes; reading all objects again")
		if err := c.reload(ctx); err != nil {
			return err
		}
	}
}

func (c *Cache) reload(ctx context.Context) error {
	objects, revision, err := c.feed.Snapshot(ctx)
	if err != nil {
		return fmt.Errorf("reading the stored objects: %w", err)
	}
	var writes []Write
	present := make(map[Key]bool, len(objects))
	for _, object := range objects {
		present[KeyOf(object)] = true
		if old := c.Lookup(KeyOf(object)); old == nil || old.GetResourceVersion() != object.GetResourceVersion() {
			writes = append(writes, Write{Object: object})
		}
	}
	for _, old := range c.all() {
		if key := KeyOf(old); !present[key] && !c.mirrored[key.Type] {
			writes = append(writes, Write{Object: old, Deleted: true})
		}
	}
	c.revision = revision
	c.apply(writes)
	return nil
}

func (c *Cache) apply(writes []Write) {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	changes := make([]Change, 0, len(writes))
	c.lock.Lock()
	for _, write := range writes {
		old := c.store(write)
		switch {
		case write.Deleted:
			changes = append(changes, Change{Old: write.Object})
		case old != nil && old.GetUID() != write.Object.GetUID():
			changes = append(changes, Change{Old: old}, Change{New: write.Object})
		default:
			changes = append(changes, Change{Old: old, New: write.Object})
		}
	}
	c.lock.Unlock()
	for _, listener := range c.listeners {
		listener(changes)
	}
}

func (c *Cache) store(write Write) (old Object) {
	key := KeyOf(write.Object)
	if c.objects[key.Namespace] == nil {
		c.objects[key.Namespace] = map[reflect.Type]map[string]Object{}
	}
	kinds := c.objects[key.Namespace]
	if kinds[key.Type] == nil {
		kinds[key.Type] = map[string]Object{}
	}
	old, kinds[key.Type][key.Name] = kinds[key.Type][key.Name], write.Object
	if write.Deleted {
		if delete(kinds[key.Type], key.Name); len(kinds[key.Type]) == 0 {
			delete(kinds, key.Type)
		}
		if len(kinds) == 0 {
			delete(c.objects, key.Namespace)
		}
	}
	return old
}

// Listen calls listener at once with all objects as creations, and then with each batch of changes,
// after the cache shows them. A listener may read the cache, and must not block.
func (c *Cache) Listen(listener func([]Change)) {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	var changes []Change
	for _, object := range c.all() {
		changes = append(changes, Change{New: object})
	}
	listener(changes)
	c.listeners = append(c.listeners, listener)
}

// Has reports whether the cache holds the objects of a kind.
func (c *Cache) Has(kind schema.GroupKind) bool { return c.feed.Has(kind) }

// Lookup returns an object, or nil.
func (c *Cache) Lookup(key Key) Object {
	c.lock.RLock()
	defer c.lock.RUnlock()
	return c.objects[key.Namespace][key.Type][key.Name]
}

// InNamespace returns a namespace's objects of all kinds, in no order.
func (c *Cache) InNamespace(namespace string) []Object {
	c.lock.RLock()
	defer c.lock.RUnlock()
	return c.appendNamespace(nil, namespace)
}

// OfType is ListAll for a type that is known only at run time.
func (c *Cache) OfType(kind reflect.Type) (objects []Object) {
	c.lock.RLock()
	defer c.lock.RUnlock()
	for _, kinds := range c.objects {
		for _, object := range kinds[kind] {
			objects = append(objects, object)
		}
	}
	return objects
}

func (c *Cache) all() (objects []Object) {
	c.lock.RLock()
	defer c.lock.RUnlock()
	for namespace := range c.objects {
		objects = c.appendNamespace(objects, namespace)
	}
	return objects
}

func (c *Cache) appendNamespace(objects []Object, namespace string) []Object {
	for _, named := range c.objects[namespace] {
		for _, object := range named {
			objects = append(objects, object)
		}
	}
	return objects
}

// Get returns an object of type T, or nil.
func Get[T Object](c *Cache, namespace, name string) T {
	object, _ := c.Lookup(KeyFor[T](namespace, name)).(T)
	return object
}

// List returns a namespace's objects of type T, in no order. Cluster-scoped ones are in namespace "".
func List[T Object](c *Cache, namespace string) (objects []T) {
	c.lock.RLock()
	defer c.lock.RUnlock()
	for _, object := range c.objects[namespace][reflect.TypeFor[T]()] {
		objects = append(objects, object.(T))
	}
	return objects
}

// ListAll returns the objects of type T in all namespaces, in no order.
func ListAll[T Object](c *Cache) (objects []T) {
	c.lock.RLock()
	defer c.lock.RUnlock()
	for _, kinds := range c.objects {
		for _, object := range kinds[reflect.TypeFor[T]()] {
			objects = append(objects, object.(T))
		}
	}
	return objects
}
