// Package manifests reads the files under --manifests, and applies all of them or none.
package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Manifest is one object, and where it came from.
type Manifest struct {
	Source string
	Object *unstructured.Unstructured
}

func (m Manifest) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", m.Source, fmt.Errorf(format, args...))
}

// Read parses files, and the .yaml, .yml and .json files in and below folders, in the order of their names.
func Read(paths []string) (all []Manifest, err error) {
	for _, path := range paths {
		files, err := filesAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			manifests, err := readFile(file)
			if err != nil {
				return nil, err
			}
			all = append(all, manifests...)
		}
	}
	return all, nil
}

func filesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// Editors keep their drafts under hidden names, and a mounted ConfigMap a second copy of its files.
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		below, err := filesAt(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, err
		}
		files = append(files, slices.DeleteFunc(below, func(file string) bool {
			return !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file)))
		})...)
	}
	return files, nil
}

func readFile(path string) (manifests []Manifest, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := checkKeys(text); err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text))
	for number := 1; ; number++ {
		source := fmt.Sprintf("%s, document %d", path, number)
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return manifests, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if raw.Raw == nil {
			continue
		}
		var document any
		if err := json.Unmarshal(raw.Raw, &document); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if manifests, err = appendObjects(manifests, source, document); err != nil {
			return nil, err
		}
	}
}

// checkKeys finds a key that is repeated, as after a forgotten "---". Kubernetes' decoder would keep the
// last object and drop the others. Errors of syntax are left to it.
func checkKeys(text []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for number := 1; ; number++ {
		err := decoder.Decode(new(any))
		if repeated, ok := errors.AsType[*yamlv3.TypeError](err); ok {
			return fmt.Errorf("document %d: %s", number, repeated.Errors[0])
		} else if err != nil {
			return nil //nolint:nilerr // See above.
		}
	}
}

func appendObjects(manifests []Manifest, source string, document any) (_ []Manifest, err error) {
	content, isObject := document.(map[string]any)
	m := Manifest{Source: source, Object: &unstructured.Unstructured{Object: content}}
	switch {
	case !isObject:
		return nil, m.errorf("it is not an object")
	case m.Object.GetAPIVersion() == "" || m.Object.GetKind() == "":
		return nil, m.errorf("it needs an apiVersion and a kind")
	case strings.HasSuffix(m.Object.GetKind(), "List"):
		items, isList := content["items"].([]any)
		if value, present := content["items"]; !present || value != nil && !isList {
			return nil, m.errorf("a %s needs a list of items", m.Object.GetKind())
		}
		for i, item := range items {
			// The API leaves the type out of the items of a typed list.
			if item, ok := item.(map[string]any); ok && item["kind"] == nil && item["apiVersion"] == nil {
				item["apiVersion"], item["kind"] = m.Object.GetAPIVersion(), strings.TrimSuffix(m.Object.GetKind(), "List")
			}
			if manifests, err = appendObjects(manifests, fmt.Sprintf("%s, item %d", source, i+1), item); err != nil {
				return nil, err
			}
		}
		return manifests, nil
	case m.Object.GetName() == "":
		return nil, m.errorf("it needs a metadata.name, as text: the file is applied again at each start")
	}
	// The output of `kubectl get` has these, and they belong to the server that it came from.
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(content, "metadata", name)
	}
	return append(manifests, m), nil
}
