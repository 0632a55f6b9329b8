package limits

import (
	"bytes"
	"fmt"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	// nodeBytes is about what a value takes in JSON, besides its text.
	nodeBytes = 8
	// marksPerValue is generous: a line of YAML has a line break, a colon, and perhaps a dash.
	marksPerValue = 3
)

// YAMLToJSON converts the YAML of a request, unless that would take too much time or memory.
func YAMLToJSON(text []byte) ([]byte, error) {
	// The parser takes 200 bytes for each value before anything could count them.
	marks := 0
	for _, mark := range []string{"\n", "- ", ":", "?", ",", "[", "{", "-\r", "-\t"} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > marksPerValue*Values {
		return nil, errTooManyValues
	}
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(text, &document); err != nil {
		return nil, SyntaxError{err}
	}
	if err := CheckAliases(&document); err != nil {
		return nil, err
	}
	converted, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, SyntaxError{err}
	}
	return converted, nil
}

// SyntaxError is for a document that could not be checked.
type SyntaxError struct{ error }

// CheckAliases bounds what a document expands to, and its depth. The YAML libraries count only nodes, and let
// a long text be repeated until it fills the memory.
func CheckAliases(document *yamlv3.Node) error {
	added := 0
	var walk func(node *yamlv3.Node, depth int, aliased bool) error
	walk = func(node *yamlv3.Node, depth int, aliased bool) error {
		if node.Kind == yamlv3.AliasNode {
			node, aliased = node.Alias, true
		}
		if aliased {
			added += nodeBytes + len(node.Value)
		}
		if added > ExpansionBytes {
			return fmt.Errorf("the document's YAML aliases add too much: the limit is %d bytes", ExpansionBytes)
		}
		if depth > Depth && len(node.Content) > 0 {
			return errTooDeep
		}
		for _, below := range node.Content {
			if err := walk(below, depth+1, aliased); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(document, 0, false)
}
