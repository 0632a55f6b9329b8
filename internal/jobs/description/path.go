package description

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/limits"
)

// Path is field names with dots between them. The empty path leads nowhere.
type Path string

func (p Path) fields() []string { return strings.Split(string(p), ".") }

// In returns the value itself and not a copy, or nil.
func (p Path) In(object map[string]any) any {
	// The error is for a parent that is no object, below which there is nothing.
	value, _, _ := unstructured.NestedFieldNoCopy(object, p.fields()...)
	return value
}

// Object is nil unless the path leads to one.
func (p Path) Object(object map[string]any) map[string]any {
	value, _ := p.In(object).(map[string]any)
	return value
}

// Items returns the objects in a list.
func (p Path) Items(object map[string]any) (items []map[string]any) {
	list, _ := p.In(object).([]any)
	for _, value := range list {
		if item, ok := value.(map[string]any); ok {
			items = append(items, item)
		}
	}
	return items
}

// Text is empty unless the path leads to some.
func (p Path) Text(object map[string]any) string {
	value, _ := p.In(object).(string)
	return value
}

// IsTrue is false for an absent field.
func (p Path) IsTrue(object map[string]any) bool { return p.In(object) == true }

// Set stores a value of any type that has a JSON form. One that is null or has no entries removes the field.
func (p Path) Set(object map[string]any, value any) error {
	var plain any
	if err := Decode(value, &plain); err != nil {
		return err
	}
	entries, isObject := plain.(map[string]any)
	items, isList := plain.([]any)
	if plain == nil || isObject && len(entries) == 0 || isList && len(items) == 0 {
		p.Remove(object)
		return nil
	}
	return unstructured.SetNestedField(object, plain, p.fields()...)
}

// Remove leaves the parents.
func (p Path) Remove(object map[string]any) { unstructured.RemoveNestedField(object, p.fields()...) }

// Decode puts what a path leads to into a Go type, which keeps its content if that is nothing.
func (p Path) Decode(object map[string]any, into any) error {
	if err := Decode(p.In(object), into); err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

// Decode converts between a part of an object and a Go type. It refuses a quantity that would take long to parse.
func Decode(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return limits.Unmarshal(text, into)
}
