package client

import (
	"reflect"

	"k8s.io/client-go/tools/cache"
)

// Mirrors reports whether the cache holds another server's objects of the example's type.
func (c *Cache) Mirrors(example Object) bool { return c.mirrored[reflect.TypeOf(example)] }

// Mirror returns a handler that keeps another server's objects of one type in the cache. They have no
// order against those of the feed. It must be called before Run.
func (c *Cache) Mirror(example Object) cache.ResourceEventHandler {
	c.mirrored[reflect.TypeOf(example)] = true
	put := func(object any) { c.apply([]Write{{Object: object.(Object)}}) }
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    put,
		UpdateFunc: func(_, object any) { put(object) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			c.apply([]Write{{Object: object.(Object), Deleted: true}})
		},
	}
}
