// Package crd gives Sluice what Kubernetes derives from Kueue's CustomResourceDefinitions: names, table
// columns, defaults and schema validation. Their CEL rules are Go code in the registry's packages.
package crd

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
)

//go:embed zz_generated.kueue.jsonl
var kueueDefinitions []byte

// Definition is the spec of a CustomResourceDefinition.
type Definition struct {
	Group    string
	Names    Names
	Scope    string
	Versions []Version
}

// Names is what a resource is called.
type Names struct {
	Kind, ListKind, Plural, Singular string
	ShortNames, Categories           []string
}

// Version is one served version of a resource.
type Version struct {
	Name               string
	DeprecationWarning string
	Columns            []Column `json:"additionalPrinterColumns"`
	Schema             struct {
		Root *Schema `json:"openAPIV3Schema"`
	}
}

// Schema is the part of OpenAPI that Kueue's definitions use.
type Schema struct {
	Type, Format, Description string
	Default                   json.RawMessage

	Properties           map[string]*Schema
	Required             []string
	AdditionalProperties *Schema
	MaxProperties        *int64
	MapType              string `json:"x-kubernetes-map-type"`

	Items              *Schema
	MinItems, MaxItems *int64
	ListType           string   `json:"x-kubernetes-list-type"`
	ListMapKeys        []string `json:"x-kubernetes-list-map-keys"`

	Enum                 []string
	Pattern              string
	MinLength, MaxLength *int64
	Minimum              *float64
	IntOrString          bool `json:"x-kubernetes-int-or-string"`

	pattern *pattern
	// defaultedNumbers names the properties that Normalize fills in.
	defaultedNumbers []string
}

// Kueue returns the definitions of the Kueue kinds that Sluice serves, by kind.
func Kueue() (map[string]*Definition, error) {
	definitions, patterns := map[string]*Definition{}, map[string]*pattern{}
	decoder := json.NewDecoder(bytes.NewReader(kueueDefinitions))
	// A keyword that a later Kueue starts to use must not go unchecked.
	decoder.DisallowUnknownFields()
	for decoder.More() {
		d := new(Definition)
		if err := decoder.Decode(d); err != nil {
			return nil, fmt.Errorf("reading Kueue's definitions: %w", err)
		}
		for _, version := range d.Versions {
			version.Schema.Root.compile(patterns)
		}
		definitions[d.Names.Kind] = d
	}
	return definitions, nil
}

func (s *Schema) compile(patterns map[string]*pattern) {
	if s == nil {
		return
	}
	if s.Pattern != "" && patterns[s.Pattern] == nil {
		patterns[s.Pattern] = newPattern(s.Pattern)
	}
	s.pattern = patterns[s.Pattern]
	s.Items.compile(patterns)
	s.AdditionalProperties.compile(patterns)
	for name, property := range s.Properties {
		property.compile(patterns)
		if property.Type == "integer" && property.Default != nil {
			s.defaultedNumbers = append(s.defaultedNumbers, name)
		}
	}
}

// IsQuantity tells a quantity from a port, the other thing that may be a number or a string.
func (s *Schema) IsQuantity() bool { return s.IntOrString && s.Pattern != "" }

// Namespaced reports the resource's scope.
func (d *Definition) Namespaced() bool { return d.Scope == "Namespaced" }

// Version returns a served version, or nil.
func (d *Definition) Version(name string) *Version {
	for i := range d.Versions {
		if d.Versions[i].Name == name {
			return &d.Versions[i]
		}
	}
	return nil
}
