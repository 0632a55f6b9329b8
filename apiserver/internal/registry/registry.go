// Package registry turns the description of a kind into REST storage on the generic registry.
// Its subpackages hold the rules of one resource each.
package registry

import (
	"context"
	"fmt"
	"reflect"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/document"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/stack"
	"sluice.dev/sluice/storage"
)

// Shape is how a kind is served.
type Shape struct {
	// Versions starts with the storage version.
	Versions   []schema.GroupVersion
	Names      crd.Names
	Namespaced bool
	// Columns follow the name in a table.
	Columns []Column
	// NameIsWide shows the name only in `kubectl get -o wide`.
	NameIsWide bool
	// Definition, if any, supplies schema validation.
	Definition *crd.Definition
	// Extension marks a kind that has no Definition, and is not one of Kubernetes' own either.
	Extension bool
	// DecodedFirst marks a kind whose new objects Kueue passes through their Go type, in a webhook,
	// before the schema sees them. That fills in absent fields and turns fractions into quantities.
	DecodedFirst bool
	// DeclaresStatus marks a kind whose status no controller reports. A write to the object that has one sets it too.
	DeclaresStatus bool
	// Lifetime, unless 0, makes objects expire after their last write. They are then not in the feed.
	Lifetime time.Duration
}

// Rules is what is particular to a kind, beyond its schema. All are optional, and old is nil on creation.
// A type with a Status field has a status subresource; a write to either side leaves the other as it was.
type Rules[T client.Object] struct {
	// ValidName defaults to that of a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc
	// AllowCreate sees the object as it was sent.
	AllowCreate func(ctx context.Context, object T) error
	// Prepare sets what the server owns.
	Prepare        func(object, old T)
	PrepareStatus  func(object, old T)
	Validate       func(object, old T) field.ErrorList
	ValidateStatus func(object, old T) field.ErrorList
	// Ignored lists the fields that are set and that Sluice does not act on. Each gets a warning.
	Ignored       func(object T) []string
	IgnoredStatus func(object T) []string
	// Warn returns further warnings, in full.
	Warn func(object T) []string
	// Fields is what selectors can use, besides name and namespace.
	Fields func(object T) fields.Set
	// Decode reads the stored JSON, if there is a leaner way than the plain one. Its result is never changed.
	Decode func(data []byte, into T) error
}

// Resource is a served kind.
type Resource struct {
	Shape
	// Type is that of its objects in memory.
	Type  reflect.Type
	Codec runtime.Codec
	// Status is nil if there is no such subresource.
	Main, Status *genericregistry.Store
}

// Backend is what all resources share.
type Backend struct {
	Store  *storage.Store
	Scheme *runtime.Scheme
	// Encoder writes the stored form.
	Encoder runtime.Encoder
}

// Custom is the shape of a kind that has a CustomResourceDefinition.
func Custom(definition *crd.Definition, versions ...schema.GroupVersion) Shape {
	shape := Shape{Versions: versions, Names: definition.Names, Namespaced: definition.Namespaced(), Definition: definition}
	for _, column := range definition.Version(versions[0].Version).Columns {
		shape.Columns = append(shape.Columns, Column{Definition: column.TableColumnDefinition, Cell: column.Cell})
	}
	if shape.Columns == nil {
		shape.Columns = []Column{AgeColumn()}
	}
	return shape
}

// Kind is in the storage version.
func (s Shape) Kind() schema.GroupVersionKind { return s.Versions[0].WithKind(s.Names.Kind) }

// Resource is in the storage version.
func (s Shape) Resource() schema.GroupVersionResource {
	return s.Versions[0].WithResource(s.Names.Plural)
}

// isCustom reports whether the kind has generations, and refuses an update without a resource version.
func (s Shape) isCustom() bool { return s.Definition != nil || s.Extension }

// Cached reports whether the kind is in the feed, and on etcd has a watch cache.
func (s Shape) Cached() bool { return s.Lifetime == 0 }

// New registers a kind in the scheme, whose storage version doubles as its internal one, and starts its storage.
func New[T client.Object](backend Backend, shape Shape, rules Rules[T]) (*Resource, error) {
	newObject := func() runtime.Object { return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T) }
	list, err := backend.Scheme.New(shape.Versions[0].WithKind(shape.Names.Kind + "List"))
	if err != nil {
		return nil, err
	}
	resource := shape.Resource().GroupResource()
	main := strategy[T]{ObjectTyper: backend.Scheme, NameGenerator: names.SimpleNameGenerator, scheme: backend.Scheme, documents: new(document.Converter), shape: shape, rules: rules}
	r := &Resource{Shape: shape, Type: reflect.TypeFor[T](), Codec: newStorageCodec(backend.Encoder, newObject, rules.Decode)}
	r.Main = &genericregistry.Store{
		NewFunc: newObject, NewListFunc: list.DeepCopyObject,
		DefaultQualifiedResource: resource, SingularQualifiedResource: schema.GroupResource{Group: resource.Group, Resource: shape.Names.Singular},
		CreateStrategy: main, UpdateStrategy: main, DeleteStrategy: main, ResetFieldsStrategy: main,
		BeginCreate: main.beginCreate, BeginUpdate: main.beginUpdate,
		TableConvertor: table{shape},
	}
	if !shape.Cached() {
		r.Main.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(shape.Lifetime.Seconds()), nil }
	}
	if err := main.register(newObject(), list); err != nil {
		return nil, err
	}
	options := backend.Store.RESTOptions(resource, r.Codec, shape.Cached())
	// Nothing would remove the collector's finalizers from an object that it cannot see.
	options.EnableGarbageCollection = shape.Cached()
	if err := r.Main.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options, AttrFunc: main.attributes}); err != nil {
		return nil, fmt.Errorf("%s: %w", resource, err)
	}
	if statusOf(newObject()).IsValid() {
		status := *r.Main
		status.UpdateStrategy, status.ResetFieldsStrategy = statusStrategy[T]{main}, statusStrategy[T]{main}
		r.Status = &status
	}
	return r, nil
}

// register adds the internal version, defaults and selectable fields to the scheme.
func (s strategy[T]) register(object, list runtime.Object) error {
	s.scheme.AddKnownTypes(schema.GroupVersion{Group: s.shape.Kind().Group, Version: runtime.APIVersionInternal}, object, list)
	_, selectable, _ := s.attributes(object)
	for _, version := range s.shape.Versions {
		kind := version.WithKind(s.shape.Names.Kind)
		err := s.scheme.AddFieldLabelConversionFunc(kind, func(label, value string) (string, string, error) {
			if !selectable.Has(label) {
				return "", "", fmt.Errorf("field label not supported: %s", label)
			}
			return label, value, nil
		})
		if err != nil {
			return err
		}
		if s.shape.Definition == nil {
			continue
		}
		versioned, err := s.scheme.New(kind)
		if err != nil {
			return err
		}
		if setDefaults := s.shape.Definition.Version(version.Version).Schema.Root.Defaulter(reflect.TypeOf(versioned)); setDefaults != nil {
			s.scheme.AddTypeDefaultingFunc(versioned, func(object any) { setDefaults(reflect.ValueOf(object)) })
		}
	}
	return nil
}

func (s strategy[T]) attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	typed := object.(T)
	set := fields.Set{"metadata.name": typed.GetName(), "metadata.namespace": typed.GetNamespace()}
	if s.rules.Fields != nil {
		set = generic.MergeFieldsSets(set, s.rules.Fields(typed))
	}
	return typed.GetLabels(), set, nil
}

// Endpoints is the resource's storage by path.
func (r *Resource) Endpoints() map[string]rest.Storage {
	endpoints := map[string]rest.Storage{r.Names.Plural: mainEndpoint{Store: r.Main, names: r.Names}}
	if r.Status != nil {
		endpoints[r.Names.Plural+"/status"] = statusEndpoint{store: r.Status, TableConvertor: r.Status}
	}
	return endpoints
}

// Discovery describes the Endpoints.
func (r *Resource) Discovery() []metav1.APIResource {
	described := []metav1.APIResource{{
		Name: r.Names.Plural, SingularName: r.Names.Singular, Kind: r.Names.Kind, Namespaced: r.Namespaced, ShortNames: r.Names.ShortNames, Categories: r.Names.Categories,
		Verbs: []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
	}}
	if r.Status == nil {
		return described
	}
	return append(described, metav1.APIResource{Name: r.Names.Plural + "/status", Kind: r.Names.Kind, Namespaced: r.Namespaced, Verbs: []string{"get", "patch", "update"}})
}

type mainEndpoint struct {
	*genericregistry.Store
	names crd.Names
}

func (e mainEndpoint) ShortNames() []string { return e.names.ShortNames }
func (e mainEndpoint) Categories() []string { return e.names.Categories }

// statusEndpoint offers only get, update and patch.
type statusEndpoint struct {
	store *genericregistry.Store
	rest.TableConvertor
}

func (e statusEndpoint) New() runtime.Object { return e.store.New() }
func (e statusEndpoint) Destroy()            { e.store.Destroy() }

func (e statusEndpoint) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return e.store.GetResetFields()
}

func (e statusEndpoint) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return e.store.Get(ctx, name, options)
}

func (e statusEndpoint) Update(
	ctx context.Context, name string, updated rest.UpdatedObjectInfo,
	validateCreate rest.ValidateObjectFunc, validateUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	stack.Grow()
	// An apply to a subresource must not create the object.
	return e.store.Update(ctx, name, specLeftOut{updated}, validateCreate, validateUpdate, false, options)
}
