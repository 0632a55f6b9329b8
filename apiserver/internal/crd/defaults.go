package crd

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
)

// DefaultValue is the default as decoded JSON, or nil.
func (s *Schema) DefaultValue() (value any) {
	if s.Default != nil {
		mustUnmarshal(s.Default, &value)
	}
	return value
}

// Normalize gives a document's absent numbers their defaults, drops null entries from its maps, and
// reports whether it changed anything. Decoding would make a 0 of both: of an absent count, and of "cpu: null".
// With inListsOnly it leaves out what a merge patch would merge with the stored object.
func (s *Schema) Normalize(value any, inListsOnly bool) (changed bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, entry := range value {
			if s.AdditionalProperties != nil && entry == nil && !inListsOnly {
				delete(value, key)
				changed = true
			} else if property := s.Properties[key]; property != nil {
				changed = property.Normalize(entry, inListsOnly) || changed
			}
		}
		for _, name := range s.defaultedNumbers {
			if value[name] == nil && !inListsOnly {
				value[name], changed = s.Properties[name].DefaultValue(), true
			}
		}
	case []any:
		for _, item := range value {
			changed = s.Items != nil && s.Items.Normalize(item, false) || changed
		}
	}
	return changed
}

// Defaulter returns a function that sets the defaults in a value of a Go type, for strings that are
// empty and pointers that are nil. It returns nil if the type has none.
func (s *Schema) Defaulter(t reflect.Type) func(reflect.Value) {
	switch {
	case t.Kind() == reflect.Pointer:
		if inner := s.Defaulter(t.Elem()); inner != nil {
			return func(v reflect.Value) {
				if !v.IsNil() {
					inner(v.Elem())
				}
			}
		}
	case t.Kind() == reflect.Slice && s.Items != nil:
		if inner := s.Items.Defaulter(t.Elem()); inner != nil {
			return func(v reflect.Value) {
				for i := range v.Len() {
					inner(v.Index(i))
				}
			}
		}
	case t.Kind() == reflect.Struct:
		return s.structDefaulter(t)
	}
	return nil
}

func (s *Schema) structDefaulter(t reflect.Type) func(reflect.Value) {
	var steps []func(reflect.Value)
	for _, f := range reflect.VisibleFields(t) {
		property := s.Properties[JSONName(f)]
		if property == nil {
			continue
		}
		if kind := f.Type.Kind(); property.Default != nil && (kind == reflect.Pointer || kind == reflect.String) {
			steps = append(steps, func(v reflect.Value) {
				if v := v.FieldByIndex(f.Index); v.IsZero() {
					mustUnmarshal(property.Default, v.Addr().Interface())
				}
			})
		}
		if inner := property.Defaulter(f.Type); inner != nil {
			steps = append(steps, func(v reflect.Value) { inner(v.FieldByIndex(f.Index)) })
		}
	}
	if steps == nil {
		return nil
	}
	return func(v reflect.Value) {
		for _, step := range steps {
			step(v)
		}
	}
}

// JSONName is the name of a struct's field on the wire, or "" if it is inlined.
func JSONName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// mustUnmarshal cannot fail: Kueue generates the defaults from the very types that receive them.
func mustUnmarshal(data []byte, into any) {
	if err := json.Unmarshal(data, into); err != nil {
		panic(err)
	}
}
