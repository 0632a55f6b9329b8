package limits

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func checkYAML(text []byte, into reflect.Type) error {
	converted, err := YAMLToJSON(text)
	if err != nil {
		return err
	}
	return CheckJSON(converted, into)
}

func TestChecks(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	laughs := "a0: &a0 [x, x]"
	for i := range 40 {
		laughs += fmt.Sprintf("\na%d: &a%[1]d [*a%d, *a%[2]d]", i+1, i)
	}
	for _, c := range []struct {
		check      func([]byte, reflect.Type) error
		text, want string
	}{
		{CheckJSON, nested(Depth), ""},
		{CheckJSON, nested(Depth + 1), "nested too deeply"},
		{CheckJSON, `"\"` + nested(Depth+1) + `"`, ""},
		{CheckJSON, "[" + strings.Repeat("0,", Values-1) + "0]", ""},
		{CheckJSON, "[" + strings.Repeat("0,", Values) + "0]", "too many values"},
		{CheckJSON, `{"overhead": {"cpu": "1e100", "memory": "1Ei"}, "nodeName": "12e3456", "unknown": {"cpu": 1e999}}`, ""},
		{CheckJSON, `{"overhead": {"cpu": " 1E101"}}`, "overhead[cpu]"},
		{CheckJSON, `{"overhead": {"cpu": "e-999999999"}}`, "overhead[cpu]"},
		{CheckJSON, `{"overhead": {"cpu": "1e99999999999999999999"}}`, "overhead[cpu]"},
		{CheckJSON, `{"overhead": {"cpu": "\u0031e999"}}`, "overhead[cpu]"},
		{CheckJSON, `{"volumes": [{}, {"emptyDir": {"sizeLimit": -1.5e-999}}]}`, "volumes[1].emptyDir.sizeLimit"},
		{CheckJSON, `{"overhead": {"cpu": "1e999`, ""},

		{CheckJSONPatch, `[{"op": "add", "path": "/nodeName", "value": "1e999"}, {"op": "copy", "from": "/containers/0", "path": "/initContainers/-"}]`, ""},
		{CheckJSONPatch, `[{"op": "add", "path": "/containers/-", "value": {"resources": {"limits": {"cpu": "1e999"}}}}]`, "limits[cpu]"},
		{CheckJSONPatch, `[{"op": "add", "path": "", "value": {"overhead": {"cpu": "1e999"}}}]`, "overhead[cpu]"},
		{CheckJSONPatch, `[{"op": "move", "from": "/nodeSelector", "path": "/overhead"}]`, "its own type"},
		{CheckJSONPatch, `[null, {"op": "add"}]`, ""},

		{checkYAML, "overhead: &a {cpu: 1}\nresources: {limits: *a}", ""},
		{checkYAML, "nodeName: &a '1e-999999999'\noverhead: {cpu: *a}", "overhead[cpu]"},
		{checkYAML, nested(Depth), ""},
		{checkYAML, nested(Depth + 1), "nested too deeply"},
		{checkYAML, "&a [*a]", "nested too deeply"},
		{checkYAML, laughs, "aliases"},
		{checkYAML, "a: [", "yaml: line"},
		{checkYAML, "", ""},
	} {
		name := c.text[:min(len(c.text), 100)]
		if err := c.check([]byte(c.text), reflect.TypeFor[corev1.PodSpec]()); c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
	}
}

// FuzzCheckJSON holds the quick scan to the slow walk, and what passes both to the real decoder.
func FuzzCheckJSON(f *testing.F) {
	f.Add(`{"overhead": {"cpu": "1e100", "a": 1e10, "b": "-.5E-99"}, "volumes": [{"name": "\"\\", "emptyDir": {"sizeLimit": "1e1"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		into := reflect.TypeFor[corev1.PodSpec]()
		_, _ = CheckJSONPatch([]byte(text), into), checkYAML([]byte(text), into)
		var pod corev1.PodSpec
		if CheckJSON([]byte(text), into) != nil || !json.Valid([]byte(text)) || utiljson.Unmarshal([]byte(text), &pod) != nil {
			return
		}
		require.Nil(t, checkQuantities([]byte(text), into, nil))
		for _, quantity := range pod.Overhead {
			require.InDelta(t, 0, int(quantity.AsDec().Scale()), QuantityExponent+QuantityLength)
		}
	})
}
