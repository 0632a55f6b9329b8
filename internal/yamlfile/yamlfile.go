// Package yamlfile reads the YAML and JSON files that people write.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sluice.dev/sluice/internal/limits"
)

// Document is one value of a file, as decoded JSON.
type Document struct {
	// Source names the file and the document's place in it.
	Source  string
	Content any
}

// Text returns a file's content as UTF-8, with LF at the ends of lines.
func Text(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return normalize(path, text)
}

func normalize(path string, text []byte) (_ []byte, err error) {
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// YAML ends a line at a lone CR too. Kubernetes' decoder does not split documents there, and would drop all but the first.
	return []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))), nil
}

// Read returns the documents of a file that are not empty.
func Read(path string) ([]Document, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// Parse is Read for content that came from elsewhere. path is what errors call it.
func Parse(path string, content []byte) (documents []Document, _ error) {
	text, err := normalize(path, content)
	if err != nil {
		return nil, err
	}
	if err := check(text); err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text))
	for number := 1; ; number++ {
		document := Document{Source: fmt.Sprintf("%s, document %d", path, number)}
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		}
		if raw.Raw == nil {
			continue
		}
		if err := json.Unmarshal(raw.Raw, &document.Content); err != nil {
			return nil, fmt.Errorf("%s: %w", document.Source, err)
		}
		documents = append(documents, document)
	}
}

// check finds aliases past their limit, and a key that is repeated, as after a forgotten "---". Kubernetes'
// decoder would keep the last object and drop the others. Errors of syntax are left to it.
func check(text []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for number := 1; ; number++ {
		var document yamlv3.Node
		err := decoder.Decode(&document)
		if err == nil {
			if err := limits.CheckAliases(&document); err != nil {
				return fmt.Errorf("document %d: %w", number, err)
			}
			err = document.Decode(new(any))
		}
		if repeated, ok := errors.AsType[*yamlv3.TypeError](err); ok {
			return fmt.Errorf("document %d: %s", number, repeated.Errors[0])
		} else if err != nil && document.IsZero() {
			return nil
		}
	}
}
