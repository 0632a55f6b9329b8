package limits

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Shorten keeps the first Errors of a list, and says how many there were.
func Shorten(errs field.ErrorList) field.ErrorList {
	if len(errs) <= Errors {
		return errs
	}
	rest := *errs[Errors-1]
	rest.Detail += fmt.Sprintf(" (and %d more faults)", len(errs)-Errors)
	return append(errs[:Errors-1:Errors-1], &rest)
}
