package limits

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	errTooDeep       = fmt.Errorf("the document is nested too deeply: the limit is %d levels", Depth)
	errTooManyValues = fmt.Errorf("the document has too many values: the limit is %d", Values)
)

// CheckJSON checks a document, or a merge patch, that is to be decoded into a struct type, which may be nil.
// A fault of one field is a *field.Error. Errors of syntax are left to the decoder.
func CheckJSON(text []byte, into reflect.Type) error {
	suspect, err := scan(text)
	if err != nil || !suspect || !json.Valid(text) {
		return err
	}
	if fault := checkQuantities(text, into, nil); fault != nil {
		return fault
	}
	return nil
}

// Unmarshal decodes JSON from a stranger into a pointer to a struct, if it passes CheckJSON.
func Unmarshal(text []byte, into any) error {
	if err := CheckJSON(text, reflect.TypeOf(into).Elem()); err != nil {
		return err
	}
	return utiljson.Unmarshal(text, into)
}

// IsSuspect reports whether a document has text that would be a harmful quantity, in a type that takes it for one.
func IsSuspect(text []byte) bool {
	suspect, _ := scan(text)
	return suspect
}

// scan is the pass that every request pays for. It also tells whether any text could be a harmful quantity.
func scan(text []byte) (suspect bool, err error) {
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '{', c == '[':
			depth, values = depth+1, values+1
		case c == '}', c == ']':
			depth--
		case c == ',':
			values++
		case c == '"':
			start := i + 1
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
					// A patch is decoded and encoded again, which turns \u0031 into a digit.
					suspect = suspect || i < len(text) && text[i] == 'u'
				}
			}
			suspect = suspect || isSuspect(text[start:min(i, len(text))])
		case '0' <= c && c <= '9':
			number := text[i : len(text)-len(bytes.TrimLeft(text[i:], "0123456789+-.eE"))]
			suspect, i = suspect || isSuspect(number), i+len(number)-1
		}
		if depth > Depth {
			return false, errTooDeep
		}
		if values > Values {
			return false, errTooManyValues
		}
	}
	return suspect, nil
}

// isSuspect spares most text the copy into a string.
func isSuspect(token []byte) bool {
	token = bytes.TrimSpace(token)
	return len(token) > 0 && mayBeginQuantity(token[0]) && QuantityProblem(string(token)) != ""
}

// CheckJSONPatch is CheckJSON for the operations of a JSON patch. It does not depend on the object that they
// are applied to, which can change before they are.
func CheckJSONPatch(text []byte, into reflect.Type) error {
	if _, err := scan(text); err != nil {
		return err
	}
	// The stock handler reports a patch that cannot be read, and an operation that lacks a part.
	operations, _ := jsonpatch.DecodePatch(text)
	for _, operation := range operations {
		to, _ := operation.Path()
		from, _ := operation.From()
		if strings.Count(to, "/") > Depth {
			return errTooDeep
		}
		target, path := typeAt(into, to), field.NewPath(to)
		switch kind := operation.Kind(); {
		case kind == "copy", kind == "move":
			if target == nil || target.Kind() != reflect.String && target != typeAt(into, from) {
				return field.Forbidden(path, "a value can be copied or moved only to a field of its own type")
			}
		case operation["value"] != nil:
			if fault := checkQuantities(*operation["value"], target, path); fault != nil {
				return fault
			}
		}
	}
	return nil
}

// typeAt follows a JSON pointer. No field of a struct has a character that it would escape.
func typeAt(t reflect.Type, pointer string) reflect.Type {
	for _, step := range strings.Split(pointer, "/")[1:] {
		t = child(t, step)
	}
	return t
}
