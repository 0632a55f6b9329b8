package crd

import (
	"reflect"

	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/jsonpath"
)

// Column is one column of `kubectl get`.
type Column struct {
	metav1.TableColumnDefinition
	JSONPath string
}

// Cell returns the column's value for a typed object, or nil if it has none.
func (c Column) Cell(object runtime.Object) any {
	// A parsed path keeps state while it runs, so it cannot be shared.
	path := jsonpath.New(c.Name).AllowMissingKeys(true)
	if path.Parse("{"+c.JSONPath+"}") != nil {
		return nil
	}
	results, err := path.FindResults(object)
	if err != nil || len(results) == 0 || len(results[0]) == 0 {
		return nil
	}
	switch value := results[0][0]; {
	case value.CanInt():
		return value.Int()
	case value.Kind() == reflect.String:
		return value.String()
	default:
		return metatable.ConvertToHumanReadableDateType(value.Interface().(metav1.Time))
	}
}
