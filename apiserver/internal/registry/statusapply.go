package registry

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"

	"sluice.dev/sluice/internal/client"
)

// An apply to a status ignores the spec, yet the stock merge would convert, walk and compare all of it: for a Workload,
// whole pod templates. So the merge gets the stored object without its spec, which is back before anything else looks.

type (
	applyKey  struct{}
	storedKey struct{}
)

// WithApply marks the context of a server-side apply.
func WithApply(ctx context.Context) context.Context { return context.WithValue(ctx, applyKey{}, true) }

func specOf(object runtime.Object) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName("Spec")
}

type specLeftOut struct{ rest.UpdatedObjectInfo }

func (s specLeftOut) UpdatedObject(ctx context.Context, stored runtime.Object) (runtime.Object, error) {
	if ctx.Value(applyKey{}) == nil || !specOf(stored).IsValid() {
		return s.UpdatedObjectInfo.UpdatedObject(ctx, stored)
	}
	bare := client.ShallowCopy(stored)
	specOf(bare).SetZero()
	return s.UpdatedObjectInfo.UpdatedObject(context.WithValue(ctx, storedKey{}, stored), bare)
}

// SpecRestorer must be the first admission plugin. The stock handler runs mutating admission right after the merge.
type SpecRestorer struct{}

var _ admission.MutationInterface = SpecRestorer{}

// Handles implements admission.Interface.
func (SpecRestorer) Handles(operation admission.Operation) bool { return operation == admission.Update }

// Admit implements admission.MutationInterface.
func (SpecRestorer) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if stored, ok := ctx.Value(storedKey{}).(runtime.Object); ok {
		specOf(a.GetOldObject()).Set(specOf(stored))
		specOf(a.GetObject()).Set(specOf(stored.DeepCopyObject()))
	}
	return nil
}
