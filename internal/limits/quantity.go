package limits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	forkedjson "k8s.io/apimachinery/third_party/forked/golang/json"
)

// QuantityProblem says why text must not be parsed as a quantity. It is empty if the parser can be left to judge.
func QuantityProblem(text string) string {
	if text = strings.TrimSpace(text); text == "" || !mayBeginQuantity(text[0]) {
		return ""
	}
	if len(text) > QuantityLength {
		return fmt.Sprintf("must have at most %d characters", QuantityLength)
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		// A bare E or Ei is a unit, and parses as 0 here.
		if exponent, _ := strconv.ParseInt(text[i+1:], 10, 64); exponent > QuantityExponent || exponent < -QuantityExponent {
			return fmt.Sprintf("must have an exponent from -%d to %[1]d", QuantityExponent)
		}
	}
	return ""
}

func mayBeginQuantity(c byte) bool { return strings.IndexByte("+-.0123456789eE", c) >= 0 }

// checkQuantities finds the values that decoding into the type would parse as quantities: elsewhere, 12e3456 is
// text. It reads tokens because that decoding parses both values of a repeated key, of which a map keeps one.
func checkQuantities(text []byte, into reflect.Type, path *field.Path) *field.Error {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	return checkValue(tokens, into, path)
}

func checkValue(tokens *json.Decoder, into reflect.Type, path *field.Path) *field.Error {
	token, err := tokens.Token()
	if err != nil {
		return field.Invalid(path, field.OmitValueType{}, err.Error())
	}
	if token != json.Delim('{') && token != json.Delim('[') {
		if into != reflect.TypeFor[resource.Quantity]() {
			return nil
		}
		text := fmt.Sprint(token)
		if problem := QuantityProblem(text); problem != "" {
			return field.Invalid(path, text[:min(len(text), QuantityLength)], problem)
		}
		return nil
	}
	for i := 0; tokens.More(); i++ {
		name, below := "", path.Index(i)
		if token == json.Delim('{') {
			key, _ := tokens.Token() // The next call repeats its error.
			name, _ = key.(string)
			if below = path.Child(name); into != nil && into.Kind() == reflect.Map {
				below = path.Key(name)
			}
		}
		if fault := checkValue(tokens, child(into, name), below); fault != nil {
			return fault
		}
	}
	_, _ = tokens.Token() // The closing bracket.
	return nil
}

// child is the type of a field or element, without pointers. It is nil for what a type does not have.
func child(parent reflect.Type, name string) (t reflect.Type) {
	switch {
	case parent == nil:
	case parent.Kind() == reflect.Struct:
		t, _, _, _ = forkedjson.LookupPatchMetadataForStruct(parent, name) // It fails only for an unknown field.
	case parent.Kind() == reflect.Map, parent.Kind() == reflect.Slice:
		t = parent.Elem()
	}
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
