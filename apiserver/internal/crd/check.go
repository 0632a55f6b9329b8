package crd

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/limits"
)

// Strictness is how much Check asks. Its zero value is what Kubernetes asks of a whole object.
type Strictness struct {
	Required Where
	// Fractions lets a quantity be a JSON number such as 0.5.
	Fractions bool
	// FromGoType excuses the objects that a Go type has whether they were sent or not.
	FromGoType bool
}

// Where says which parts of a document must have their required fields.
type Where int

// A list that replaces the stored one must be whole, although the patch around it is not.
const (
	Everywhere Where = iota
	InLists
	InAtomicLists
	Nowhere
)

// At returns the schema of what a JSON pointer names, or nil if it knows no such field.
func (s *Schema) At(pointer string) *Schema {
	for _, step := range strings.Split(pointer, "/")[1:] {
		if s != nil {
			s = cmp.Or(s.Items, s.AdditionalProperties, s.Properties[step])
		}
	}
	return s
}

// Check validates decoded JSON, as Kubernetes does for a custom resource: null counts as absent, and
// unknown fields are left to the decoder.
func (s *Schema) Check(value any, path *field.Path, strictness Strictness) field.ErrorList {
	if s.check(value, place{isUnnamed: true}, strictness) == nil {
		return nil
	}
	return s.check(value, place{Path: path}, strictness)
}

// place is where a value lies. Naming each place would cost more than checking it, so that is left to a second pass
// over a document that has faults.
type place struct {
	*field.Path
	isUnnamed bool
}

func (p place) child(name string) place {
	if !p.isUnnamed {
		p.Path = p.Child(name)
	}
	return p
}

func (p place) key(name string) place {
	if !p.isUnnamed {
		p.Path = p.Key(name)
	}
	return p
}

func (p place) index(i int) place {
	if !p.isUnnamed {
		p.Path = p.Index(i)
	}
	return p
}

func (s *Schema) check(value any, at place, strictness Strictness) field.ErrorList {
	path := at.Path
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		if s.Type == "object" {
			return s.checkObject(value, at, strictness)
		}
	case []any:
		if s.Type == "array" {
			return s.checkList(value, at, strictness)
		}
	case string:
		if s.Type == "string" || s.IntOrString {
			return s.checkString(value, path)
		}
	case int64:
		if s.Type == "integer" || s.IntOrString {
			return s.checkInteger(value, path)
		}
	case float64:
		if s.IsQuantity() && (strictness.Fractions || value == math.Trunc(value)) {
			return s.checkString(strconv.FormatFloat(value, 'f', -1, 64), path)
		} else if s.IsQuantity() {
			return field.ErrorList{field.TypeInvalid(path, value, fmt.Sprintf(`a fraction needs quotes: "%v"`, value))}
		}
	case bool:
		if s.Type == "boolean" {
			return nil
		}
	}
	expected := s.Type
	if s.IntOrString {
		expected = "integer or string"
	}
	return field.ErrorList{field.TypeInvalid(path, value, "must be of type "+expected)}
}

func (s *Schema) checkObject(object map[string]any, at place, strictness Strictness) (errs field.ErrorList) {
	if s.MaxProperties != nil && int64(len(object)) > *s.MaxProperties {
		errs = append(errs, field.TooMany(at.Path, len(object), int(*s.MaxProperties)))
	}
	for _, name := range s.Required {
		if strictness.Required == Everywhere && object[name] == nil && s.Properties[name].Default == nil {
			errs = append(errs, field.Required(at.child(name).Path, ""))
		}
	}
	for name, value := range object {
		if strictness.FromGoType && hasOnlyNulls(value) {
			continue
		}
		if property := s.Properties[name]; property != nil {
			errs = append(errs, property.check(value, at.child(name), strictness)...)
		} else if s.AdditionalProperties != nil {
			errs = append(errs, s.AdditionalProperties.check(value, at.key(name), strictness)...)
		}
	}
	slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	return errs
}

func hasOnlyNulls(value any) bool {
	object, _ := value.(map[string]any)
	for _, child := range object {
		if child != nil {
			return false
		}
	}
	return len(object) > 0
}

func (s *Schema) checkList(items []any, at place, strictness Strictness) (errs field.ErrorList) {
	if s.MaxItems != nil && int64(len(items)) > *s.MaxItems {
		return field.ErrorList{field.TooMany(at.Path, len(items), int(*s.MaxItems))}
	}
	if s.MinItems != nil && int64(len(items)) < *s.MinItems {
		errs = append(errs, field.Invalid(at.Path, len(items), fmt.Sprintf("must have at least %d items", *s.MinItems)))
	}
	keyed := s.ListType == "map" || s.ListType == "set"
	if strictness.Required == InLists || strictness.Required == InAtomicLists && !keyed {
		strictness.Required = Everywhere
	}
	seen := map[string]bool{}
	for i, item := range items {
		if item == nil {
			errs = append(errs, field.TypeInvalid(at.index(i).Path, "null", "must be of type "+s.Items.Type))
		}
		errs = append(errs, s.Items.check(item, at.index(i), strictness)...)
		if !keyed || len(items) == 1 {
			continue
		}
		key := s.keyOf(item)
		if seen[key] {
			errs = append(errs, field.Duplicate(at.index(i).Path, key))
		}
		seen[key] = true
	}
	return errs
}

// keyOf returns what identifies an item of a set or of a keyed list.
func (s *Schema) keyOf(item any) string {
	object, ok := item.(map[string]any)
	if !ok {
		return fmt.Sprint(item)
	}
	parts := make([]string, len(s.ListMapKeys))
	for i, name := range s.ListMapKeys {
		value := object[name]
		if value == nil {
			value = s.Items.Properties[name].DefaultValue()
		}
		parts[i] = fmt.Sprintf("%s=%v", name, value)
	}
	return strings.Join(parts, ", ")
}

func (s *Schema) checkString(text string, path *field.Path) field.ErrorList {
	length := int64(utf8.RuneCountInString(text))
	var problem string
	switch {
	case s.MaxLength != nil && length > *s.MaxLength:
		return field.ErrorList{field.TooLong(path, text, int(*s.MaxLength))}
	case s.Enum != nil && !slices.Contains(s.Enum, text):
		return field.ErrorList{field.NotSupported(path, text, s.Enum)}
	case s.MinLength != nil && length < *s.MinLength:
		problem = fmt.Sprintf("must have at least %d characters", *s.MinLength)
	case s.IsQuantity():
		problem = s.quantityProblem(text)
	case s.pattern != nil && !s.pattern.matches(text):
		problem = fmt.Sprintf("must match '%s'", s.Pattern)
	case s.Format == "date-time":
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			problem = "must be a time such as 2006-01-02T15:04:05Z"
		}
	}
	if problem == "" {
		return nil
	}
	return field.ErrorList{field.Invalid(path, text, problem)}
}

func (s *Schema) quantityProblem(text string) string {
	const malformed = "must be a quantity such as 4, 500m or 16Gi"
	if !s.pattern.matches(text) {
		return malformed
	}
	if problem := limits.QuantityProblem(text); problem != "" {
		return problem
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return malformed
	}
	// There is no suffix after E, and a Quantity then writes none at all: 1000E would be stored as 1.
	if quantity.Format == resource.DecimalSI && math.Abs(quantity.AsApproximateFloat64()) >= 1e21 {
		return "must be below 1000E, or have an exponent as in 1e21"
	}
	return ""
}

func (s *Schema) checkInteger(n int64, path *field.Path) field.ErrorList {
	if s.Minimum != nil && float64(n) < *s.Minimum {
		return field.ErrorList{field.Invalid(path, n, fmt.Sprintf("must be at least %v", *s.Minimum))}
	}
	if s.Format == "int32" && int64(int32(n)) != n {
		return field.ErrorList{field.Invalid(path, n, "must fit in 32 bits")}
	}
	return nil
}
