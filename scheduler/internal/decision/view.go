package decision

import (
	"fmt"
	"iter"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"sluice.dev/sluice/scheduler/plugin"
)

// shelf has the objects of a kind that some plugin reads.
type shelf struct {
	// objects is by namespace and name.
	objects   map[string]map[string]plugin.Object
	listeners []func()
}

func (s *State) shelve(changed runtime.Object, exists bool) {
	shelf := s.shelves[reflect.TypeOf(changed)]
	if shelf == nil {
		return
	}
	object := changed.(plugin.Object)
	namespace, name := object.GetNamespace(), object.GetName()
	if shelf.objects[namespace] == nil {
		shelf.objects[namespace] = map[string]plugin.Object{}
	}
	named := shelf.objects[namespace]
	if named[name] = object; !exists {
		if delete(named, name); len(named) == 0 {
			delete(shelf.objects, namespace)
		}
	}
	for _, listener := range shelf.listeners {
		listener()
	}
}

// view implements plugin.View.
type view struct {
	reader  string
	shelves map[reflect.Type]*shelf
}

func (s *State) newView(r plugin.Registration) view {
	v := view{reader: r.Name, shelves: map[reflect.Type]*shelf{}}
	for _, example := range r.Reads {
		kind := reflect.TypeOf(example)
		if s.shelves[kind] == nil {
			s.shelves[kind] = &shelf{objects: map[string]map[string]plugin.Object{}}
		}
		v.shelves[kind] = s.shelves[kind]
	}
	return v
}

func (v view) listen(listener func()) {
	for _, shelf := range v.shelves {
		shelf.listeners = append(shelf.listeners, listener)
	}
}

func (v view) objects(kind plugin.Object) map[string]map[string]plugin.Object {
	shelf := v.shelves[reflect.TypeOf(kind)]
	if shelf == nil {
		panic(fmt.Sprintf("plugin %s reads %T, which is not among its Reads", v.reader, kind))
	}
	return shelf.objects
}

func (v view) Get(kind plugin.Object, namespace, name string) plugin.Object {
	return v.objects(kind)[namespace][name]
}

func (v view) List(kind plugin.Object, namespace string) iter.Seq[plugin.Object] {
	objects := v.objects(kind)
	if namespace != "" {
		return maps.Values(objects[namespace])
	}
	return func(yield func(plugin.Object) bool) {
		for _, named := range objects {
			for _, object := range named {
				if !yield(object) {
					return
				}
			}
		}
	}
}
