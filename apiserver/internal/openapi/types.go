package openapi

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"sluice.dev/sluice/apiserver/internal/document"
)

// plainTypes hands the field manager maps in place of Go structs. It walks an object several times, and by
// reflection each walk would visit the many empty fields of a pod template again.
type plainTypes struct {
	managedfields.TypeConverter
	// empty has a *typed.TypedValue for each kind met so far, which is the only way to its schema.
	empty     sync.Map
	documents document.Converter
}

// ObjectToTyped implements managedfields.TypeConverter.
func (p *plainTypes) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if _, isDocument := object.(*unstructured.Unstructured); isDocument {
		return p.TypeConverter.ObjectToTyped(object, options...)
	}
	kind := object.GetObjectKind().GroupVersionKind()
	known, ok := p.empty.Load(kind)
	if !ok {
		empty := new(unstructured.Unstructured)
		empty.SetGroupVersionKind(kind)
		example, err := p.TypeConverter.ObjectToTyped(empty)
		if err != nil {
			return nil, err
		}
		known, _ = p.empty.LoadOrStore(kind, example)
	}
	content, err := p.documents.Convert(object)
	if err != nil {
		return nil, err
	}
	example := known.(*typed.TypedValue)
	return typed.AsTyped(value.NewValueInterface(content), example.Schema(), example.TypeRef(), options...)
}
