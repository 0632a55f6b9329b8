package fieldrules

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// IsLabelValue is a rule for Name. It allows the empty text.
func IsLabelValue(text string, _ bool) []string { return content.IsLabelValue(text) }

// Name checks one name.
func Name(name string, rule apivalidation.ValidateNameFunc, path *field.Path) (errs field.ErrorList) {
	for _, problem := range rule(name, false) {
		errs = append(errs, field.Invalid(path, name, problem))
	}
	return errs
}

// Names checks a set of names, of which none is empty.
func Names(names []string, rule apivalidation.ValidateNameFunc, path *field.Path) (errs field.ErrorList) {
	seen := sets.New[string]()
	for i, name := range names {
		switch {
		case name == "":
			errs = append(errs, field.Required(path.Index(i), ""))
		case seen.Has(name):
			errs = append(errs, field.Duplicate(path.Index(i), name))
		default:
			errs = append(errs, Name(name, rule, path.Index(i))...)
		}
		seen.Insert(name)
	}
	return errs
}

// OneOf checks the value of an enumeration.
func OneOf[T ~string](value T, path *field.Path, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}
