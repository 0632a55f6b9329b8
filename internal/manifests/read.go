// Package manifests reads the files under --manifests, and applies all of them or none.
package manifests

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/yamlfile"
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
func Read(paths []string) ([]Manifest, error) {
	all, err := ReadOnce(paths, nil)
	for _, m := range all {
		if m.Object.GetName() == "" {
			return nil, m.errorf("it needs a metadata.name, as text: the file is applied again at each start")
		}
	}
	return all, err
}

// ReadOnce is Read for objects that are used once, and so may have a generateName. Unless stdin is nil, "-" is that.
func ReadOnce(paths []string, stdin io.Reader) (all []Manifest, _ error) {
	for _, path := range paths {
		documents, err := documentsAt(path, stdin)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			if all, err = appendObjects(all, document.Source, document.Content); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

func documentsAt(path string, stdin io.Reader) (all []yamlfile.Document, _ error) {
	if path == "-" && stdin != nil {
		content, err := io.ReadAll(stdin)
		if err != nil {
			return nil, fmt.Errorf("reading the standard input: %w", err)
		}
		return yamlfile.Parse("the standard input", content)
	}
	files, err := filesAt(path)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		documents, err := yamlfile.Read(file)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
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
	case m.Object.GetName() == "" && m.Object.GetGenerateName() == "":
		return nil, m.errorf("it needs a metadata.name, as text")
	}
	// The output of `kubectl get` has these, and they belong to the server that it came from.
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(content, "metadata", name)
	}
	return append(manifests, m), nil
}
