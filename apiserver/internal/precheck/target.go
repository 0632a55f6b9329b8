package precheck

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var errOtherKind = errors.New("the body names another apiVersion or kind than its route")

// target is what a route takes, and what its body's quantities are looked for in. The stock handlers decode a
// body as whichever kind it names before they compare the two, so one that names another must not reach them.
type target struct {
	// kind is empty, and into is nil, for a route that is not served.
	kind     schema.GroupVersionKind
	into     reflect.Type
	isStored bool
	// takesNoObject is for options and the like, which are decoded as no kind that has a quantity.
	takesNoObject bool
}

// checkKind takes an empty text for the route's, as the decoder does.
func (t target) checkKind(apiVersion, kind string) error {
	if t.takesNoObject || (apiVersion == "" || apiVersion == t.kind.GroupVersion().String()) && (kind == "" || kind == t.kind.Kind) {
		return nil
	}
	return fmt.Errorf("%w, which takes %s %q", errOtherKind, t.kind.GroupVersion(), t.kind.Kind)
}

// eachText is called with every value of its key, however often and in whichever case a document has that.
type eachText func(string) error

func (f *eachText) UnmarshalJSON(value []byte) error {
	var text string
	_ = json.Unmarshal(value, &text) // A value of another type names nothing.
	return (*f)(text)
}

// checkKindOf is for an object or a merge patch.
func (t target) checkKindOf(document []byte) error {
	err := json.Unmarshal(document, &struct{ APIVersion, Kind eachText }{
		APIVersion: func(version string) error { return t.checkKind(version, "") },
		Kind:       func(kind string) error { return t.checkKind("", kind) },
	})
	if errors.Is(err, errOtherKind) {
		return err
	}
	return nil
}

// checkKindAfter is for a JSON patch.
func (t target) checkKindAfter(patch []byte) error {
	operations, _ := jsonpatch.DecodePatch(patch) // The stock handler reports one that cannot be read.
	for _, operation := range operations {
		path, _ := operation.Path()
		// The library ignores what precedes the first slash.
		switch _, key, _ := strings.Cut(path, "/"); {
		case operation.Kind() == "test":
		case strings.EqualFold(key, "kind"), strings.EqualFold(key, "apiVersion"):
			return fmt.Errorf("%w, or may: the patch writes %s", errOtherKind, path)
		case path == "" && operation["value"] != nil:
			if err := t.checkKindOf(*operation["value"]); err != nil {
				return err
			}
		}
	}
	return nil
}
