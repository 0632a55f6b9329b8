package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/limits"
)

// checkShape compares decoded JSON with a Go type. The decoder would stop at the first error, and names no
// field for a bad duration or quantity.
func checkShape(value any, t reflect.Type, path *field.Path) (errs field.ErrorList) {
	if t.Kind() == reflect.Pointer {
		if value == nil {
			return nil
		}
		t = t.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case isObject && t.Kind() == reflect.Struct && !decodesItself(t):
		fields := fieldsOf(t)
		maps.Copy(fields, laterFieldsAt(path))
		for _, name := range slices.Sorted(maps.Keys(object)) {
			if fields[name] == nil {
				errs = append(errs, unknownField(path.Child(name), name, slices.Sorted(maps.Keys(fields))))
				continue
			}
			errs = append(errs, checkShape(object[name], fields[name], path.Child(name))...)
		}
	case isObject && t.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			errs = append(errs, checkElement(object[key], t.Elem(), path.Key(key))...)
		}
	case isList && t.Kind() == reflect.Slice:
		for i, item := range list {
			errs = append(errs, checkElement(item, t.Elem(), path.Index(i))...)
		}
	case t == reflect.TypeFor[resource.Quantity]() && limits.QuantityProblem(fmt.Sprint(value)) != "":
		errs = append(errs, field.Invalid(path, value, limits.QuantityProblem(fmt.Sprint(value))))
	case convert(value, reflect.New(t).Interface()) != nil:
		errs = append(errs, field.TypeInvalid(path, value, "must be "+describe(t)))
	}
	return errs
}

// checkElement refuses null, which is not absence here: it would turn a gate off, or exclude every resource.
func checkElement(value any, t reflect.Type, path *field.Path) field.ErrorList {
	if value == nil {
		return field.ErrorList{field.Required(path, "must be "+describe(t))}
	}
	return checkShape(value, t, path)
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// fieldsOf returns the types of a struct's fields, by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

func describe(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[metav1.Duration]():
		return "a duration such as 30s, 5m or 1h30m (the largest unit is h)"
	case t == reflect.TypeFor[resource.Quantity]():
		return "a quantity such as 4, 500m or 16Gi"
	}
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text, in quotes if it looks like a number or a switch"
	case reflect.Int, reflect.Int32, reflect.Int64:
		return fmt.Sprintf("a whole number that fits in %d bits", t.Bits())
	case reflect.Float32, reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

func unknownField(path *field.Path, name string, known []string) *field.Error {
	switch path.String() {
	case "waitForPodsReady.enable", "fairSharing.enable":
		return field.Forbidden(path, "unknown field; only v1beta1 has it, and in later versions a block is on if it is present")
	}
	// Beyond this it is no typo, and more likely a field at the wrong depth.
	if guess, distance := nearest(name, known); distance <= max(len(name), len(guess))/2 {
		return field.Forbidden(path, fmt.Sprintf("unknown field; did you mean %q?", guess))
	}
	return field.Forbidden(path, "unknown field; the fields here are "+strings.Join(known, ", "))
}

// nearest returns the first of the known names that the fewest edits lead to, and their number.
func nearest(name string, known []string) (guess string, distance int) {
	edits := func(to string) int { return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(to)) }
	guess = slices.MinFunc(known, func(a, b string) int { return edits(a) - edits(b) })
	return guess, edits(guess)
}
