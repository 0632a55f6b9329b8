package registry

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/document"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/limits"
)

// strategy gives a Go type the life cycle of a custom resource, and applies its Rules.
type strategy[T client.Object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	scheme    *runtime.Scheme
	documents *document.Converter
	shape     Shape
	rules     Rules[T]
}

func statusOf(object runtime.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Status")
}

// WithPrivateStatus returns a copy whose status may be changed. It shares all else with the object.
func WithPrivateStatus(object runtime.Object) runtime.Object {
	alone, result := reflect.New(reflect.TypeOf(object).Elem()).Interface().(runtime.Object), client.ShallowCopy(object)
	statusOf(alone).Set(statusOf(object))
	statusOf(result).Set(statusOf(alone.DeepCopyObject()))
	return result
}

// contentOf returns a copy with only what is neither metadata nor status: for most kinds, the spec.
func contentOf(object runtime.Object) runtime.Object {
	content := client.ShallowCopy(object)
	for _, name := range []string{"TypeMeta", "ObjectMeta", "Status"} {
		if f := reflect.ValueOf(content).Elem().FieldByName(name); f.IsValid() {
			f.SetZero()
		}
	}
	return content
}

func (s strategy[T]) NamespaceScoped() bool                  { return s.shape.Namespaced }
func (strategy[T]) AllowCreateOnUpdate(context.Context) bool { return false }
func (strategy[T]) Canonicalize(runtime.Object)              {}

// AllowUnconditionalUpdate follows Kubernetes: its own kinds allow it, and custom ones do not.
func (s strategy[T]) AllowUnconditionalUpdate(context.Context) bool { return !s.shape.isCustom() }

func (s strategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	if s.shape.DeclaresStatus {
		return nil
	}
	return s.inEachVersion(fieldpath.NewSet(fieldpath.MakePathOrDie("status")))
}

func (s strategy[T]) inEachVersion(set *fieldpath.Set) map[fieldpath.APIVersion]*fieldpath.Set {
	sets := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, version := range s.shape.Versions {
		sets[fieldpath.APIVersion(version.String())] = set
	}
	return sets
}

func (s strategy[T]) beginCreate(ctx context.Context, object runtime.Object, _ *metav1.CreateOptions) (_ genericregistry.FinishFunc, err error) {
	if s.rules.AllowCreate != nil {
		err = s.rules.AllowCreate(ctx, object.(T))
	}
	return func(context.Context, bool) {}, err
}

// beginUpdate refuses metadata with very many faults. The stock validation, which comes next, would list them all.
func (s strategy[T]) beginUpdate(_ context.Context, object, _ runtime.Object, _ *metav1.UpdateOptions) (_ genericregistry.FinishFunc, err error) {
	m := object.(T)
	if len(m.GetLabels())+len(m.GetAnnotations())+len(m.GetFinalizers())+len(m.GetOwnerReferences())+len(m.GetManagedFields()) > limits.Errors {
		if errs := apivalidation.ValidateObjectMetaAccessor(m, s.shape.Namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")); len(errs) > limits.Errors {
			err = apierrors.NewInvalid(s.shape.Kind().GroupKind(), m.GetName(), limits.Shorten(errs))
		}
	}
	return func(context.Context, bool) {}, err
}

func (s strategy[T]) PrepareForCreate(_ context.Context, object runtime.Object) {
	if status := statusOf(object); status.IsValid() && !s.shape.DeclaresStatus {
		status.SetZero()
	}
	if s.shape.isCustom() {
		object.(T).SetGeneration(1)
	}
	if s.rules.Prepare != nil {
		var none T
		s.rules.Prepare(object.(T), none)
	}
}

func (s strategy[T]) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	if status := statusOf(object); status.IsValid() && (!s.shape.DeclaresStatus || status.IsZero()) {
		status.Set(statusOf(old))
	}
	if s.rules.Prepare != nil {
		s.rules.Prepare(object.(T), old.(T))
	}
	if s.shape.isCustom() && !equality.Semantic.DeepEqual(contentOf(object), contentOf(old)) {
		object.(T).SetGeneration(old.(T).GetGeneration() + 1)
	}
}

func (s strategy[T]) Validate(ctx context.Context, object runtime.Object) field.ErrorList {
	validName := s.rules.ValidName
	if validName == nil {
		validName = apivalidation.NameIsDNSSubdomain
	}
	errs := apivalidation.ValidateObjectMetaAccessor(object.(T), s.shape.Namespaced, validName, field.NewPath("metadata"))
	errs = append(errs, s.checkSchema(ctx, object, false)...)
	if s.rules.Validate != nil {
		var none T
		errs = append(errs, s.rules.Validate(object.(T), none)...)
	}
	return limits.Shorten(errs)
}

func (s strategy[T]) ValidateUpdate(ctx context.Context, object, old runtime.Object) (errs field.ErrorList) {
	// Content that one version accepted must not keep the other from removing a finalizer.
	if contentChanged(object.(T), old.(T)) {
		errs = s.checkSchema(ctx, object, false)
	}
	if s.rules.Validate != nil {
		errs = append(errs, s.rules.Validate(object.(T), old.(T))...)
	}
	return limits.Shorten(errs)
}

func contentChanged(object, old metav1.Object) bool {
	return object.GetGeneration() != old.GetGeneration()
}

// checkSchema validates the status, or all the rest, in the version that the request used.
func (s strategy[T]) checkSchema(ctx context.Context, object runtime.Object, status bool) field.ErrorList {
	if s.shape.Definition == nil {
		return nil
	}
	version := s.shape.Versions[0]
	if info, ok := request.RequestInfoFrom(ctx); ok && info.APIVersion != version.Version {
		version = schema.GroupVersion{Group: version.Group, Version: info.APIVersion}
		var err error
		if object, err = s.scheme.ConvertToVersion(object, version); err != nil {
			return field.ErrorList{field.InternalError(nil, err)}
		}
	}
	root, path := s.shape.Definition.Version(version.Version).Schema.Root, (*field.Path)(nil)
	var part any = contentOf(object)
	if status {
		root, path, part = root.Properties["status"], field.NewPath("status"), statusOf(object).Addr().Interface()
	}
	content, err := s.documents.Convert(part)
	if err != nil {
		return field.ErrorList{field.InternalError(path, err)}
	}
	delete(content, "status")
	return root.Check(content, path, crd.Strictness{FromGoType: true})
}

func (s strategy[T]) WarningsOnCreate(_ context.Context, object runtime.Object) []string {
	texts := warnings(s.rules.Ignored, object.(T))
	if s.rules.Warn != nil {
		texts = append(texts, s.rules.Warn(object.(T))...)
	}
	return texts
}

func (s strategy[T]) WarningsOnUpdate(ctx context.Context, object, _ runtime.Object) []string {
	return s.WarningsOnCreate(ctx, object)
}

func warnings[T any](ignored func(T) []string, object T) (texts []string) {
	if ignored == nil {
		return nil
	}
	for _, name := range ignored(object) {
		texts = append(texts, name+" has no effect in this version of Sluice")
	}
	return texts
}

type statusStrategy[T client.Object] struct{ strategy[T] }

func (s statusStrategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.inEachVersion(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("spec")))
}

func (s statusStrategy[T]) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	merged := client.ShallowCopy(old.(T))
	statusOf(merged).Set(statusOf(object))
	merged.SetManagedFields(object.(T).GetManagedFields())
	if s.rules.PrepareStatus != nil {
		s.rules.PrepareStatus(merged, old.(T))
	}
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(merged).Elem())
}

func (s statusStrategy[T]) ValidateUpdate(ctx context.Context, object, old runtime.Object) field.ErrorList {
	errs := s.checkSchema(ctx, object, true)
	if s.rules.ValidateStatus != nil {
		errs = append(errs, s.rules.ValidateStatus(object.(T), old.(T))...)
	}
	return limits.Shorten(errs)
}

func (s statusStrategy[T]) WarningsOnUpdate(_ context.Context, object, _ runtime.Object) []string {
	return warnings(s.rules.IgnoredStatus, object.(T))
}
