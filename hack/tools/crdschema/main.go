// Crdschema prints what Sluice needs of some CustomResourceDefinitions, as JSON: names, columns and schemas.
//
//	crdschema FILE...
package main

import (
	"encoding/json"
	"log"
	"os"

	"sigs.k8s.io/yaml"
)

type definition struct {
	Spec struct {
		Group    string          `json:"group"`
		Names    json.RawMessage `json:"names"`
		Scope    string          `json:"scope"`
		Versions []struct {
			Name               string          `json:"name"`
			DeprecationWarning string          `json:"deprecationWarning,omitempty"`
			Columns            json.RawMessage `json:"additionalPrinterColumns,omitempty"`
			Schema             struct {
				Root map[string]any `json:"openAPIV3Schema"`
			} `json:"schema"`
		} `json:"versions"`
	} `json:"spec"`
}

func main() {
	out := json.NewEncoder(os.Stdout)
	for _, path := range os.Args[1:] {
		text, err := os.ReadFile(path)
		if err != nil {
			log.Fatal(err)
		}
		var crd definition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
		for _, version := range crd.Spec.Versions {
			trim(version.Schema.Root, true)
		}
		if err := out.Encode(crd.Spec); err != nil {
			log.Fatal(err)
		}
	}
}

// trim drops CEL rules, which Sluice has as Go code, and the descriptions inside a pod template,
// which it serves from Kubernetes' own types.
func trim(schema map[string]any, describe bool) {
	delete(schema, "x-kubernetes-validations")
	delete(schema, "anyOf") // It only spells out x-kubernetes-int-or-string.
	if !describe {
		delete(schema, "description")
	}
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		child := property.(map[string]any)
		description := child["description"]
		trim(child, describe && name != "template")
		if describe && description != nil {
			child["description"] = description
		}
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if child, ok := schema[key].(map[string]any); ok {
			trim(child, describe)
		}
	}
}
