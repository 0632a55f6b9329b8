// Package manifests reads the files under --manifests, and applies all of them or none.
package manifests

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func filesAt(root string) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", root, err)
		}
		// Editors keep their drafts under hidden names, and a mounted ConfigMap a second copy of its files.
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			files = append(files, filepath.Join(root, path))
		}
		return nil
	})
	return files, err
}

func readFile(path string) (manifests []Manifest, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const lookAhead = 4096
	decoder := yaml.NewYAMLOrJSONDecoder(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), lookAhead)
	for number := 1; ; number++ {
		source := fmt.Sprintf("%s, document %d", path, number)
		var text stdjson.RawMessage
		if err := decoder.Decode(&text); errors.Is(err, io.EOF) {
			return manifests, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		var document any
		if len(text) > 0 {
			if err := json.Unmarshal(text, &document); err != nil {
				return nil, fmt.Errorf("%s: %w", source, err)
			}
		}
		if document == nil {
			continue
		}
		if manifests, err = appendObjects(manifests, source, document); err != nil {
			return nil, err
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
		if !isList && content["items"] != nil {
			return nil, m.errorf("its items are not a list")
		}
		for i, item := range items {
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
