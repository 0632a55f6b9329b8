package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Column is one column of `kubectl get`.
type Column struct {
	Definition metav1.TableColumnDefinition
	Cell       func(runtime.Object) any
}

// TextColumn is a column of strings.
func TextColumn[T runtime.Object](name string, cell func(T) string) Column {
	return Column{
		Definition: metav1.TableColumnDefinition{Name: name, Type: "string"},
		Cell:       func(object runtime.Object) any { return cell(object.(T)) },
	}
}

// AgeColumn is the time since creation.
func AgeColumn() Column {
	return TextColumn("Age", func(object runtime.Object) string {
		return metatable.ConvertToHumanReadableDateType(object.(metav1.Object).GetCreationTimestamp())
	})
}

type table struct{ Shape }

func (t table) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	result := new(metav1.Table)
	if options, _ := options.(*metav1.TableOptions); options == nil || !options.NoHeaders {
		result.ColumnDefinitions = []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}
		if t.NameIsWide {
			result.ColumnDefinitions[0].Priority = 1
		}
		for _, column := range t.Columns {
			result.ColumnDefinitions = append(result.ColumnDefinitions, column.Definition)
		}
	}
	if list, err := meta.ListAccessor(object); err == nil {
		result.ResourceVersion, result.Continue, result.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
	} else {
		result.ResourceVersion = object.(metav1.Object).GetResourceVersion()
	}
	var err error
	result.Rows, err = metatable.MetaToTableRow(object, func(item runtime.Object, _ metav1.Object, name, _ string) ([]any, error) {
		cells := []any{name}
		for _, column := range t.Columns {
			cells = append(cells, column.Cell(item))
		}
		return cells, nil
	})
	return result, err
}
