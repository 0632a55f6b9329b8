// Package openapi describes the served types, for `kubectl explain`, validation and server-side apply.
package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
	visibility "sigs.k8s.io/kueue/apis/visibility/openapi"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/openapi/builtin"
)

// Specs is all that the server derives from the definitions.
type Specs struct {
	V2 *common.Config
	V3 *common.OpenAPIV3Config
	// Types gives server-side apply the structure of the custom kinds.
	Types managedfields.TypeConverter
}

// New describes Kubernetes' core types, the visibility API and some custom kinds. The scheme must have no
// internal versions, or they would be published too.
func New(scheme *runtime.Scheme, definitions map[string]*crd.Definition) (*Specs, error) {
	// The builder looks a type up by its Go path unless it has a method that says otherwise, and Kueue's have none.
	models := map[string]*crd.Schema{}
	for _, d := range definitions {
		for _, version := range d.Versions {
			object, err := scheme.New(schema.GroupVersionKind{Group: d.Group, Version: version.Name, Kind: d.Names.Kind})
			if err != nil {
				return nil, err
			}
			models[util.GetCanonicalTypeName(object)] = version.Schema.Root
		}
	}
	getDefinitions := func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		// Kueue's definitions come with older copies of Kubernetes' own, which these replace.
		all := visibility.GetOpenAPIDefinitions(ref)
		maps.Copy(all, builtin.GetOpenAPIDefinitions(ref))
		for name, root := range models {
			all[name], all[name+"List"] = kindDefinition(root, ref), listDefinition(name, ref)
		}
		return all
	}
	namer := apiopenapi.NewDefinitionNamer(scheme)
	// A slash in a published name breaks references, and loses the kind that server-side apply looks for.
	publishedName := func(name string) (string, spec.Extensions) {
		if strings.Contains(name, "/") {
			name = util.ToRESTFriendlyName(name)
		}
		return namer.GetDefinitionName(name)
	}

	specs := &Specs{
		V2: server.DefaultOpenAPIConfig(getDefinitions, namer),
		V3: server.DefaultOpenAPIV3Config(func(common.ReferenceCallback) map[string]common.OpenAPIDefinition { return nil }, namer),
	}
	specs.V2.Info.Title, specs.V3.Info.Title = "Sluice", "Sluice"
	specs.V2.GetDefinitionName, specs.V3.GetDefinitionName = publishedName, publishedName
	// The constructor would build these with the stock names.
	specs.V3.GetDefinitions = getDefinitions
	specs.V3.Definitions = getDefinitions(func(name string) spec.Ref {
		name, _ = publishedName(name)
		return spec.MustCreateRef("#/components/schemas/" + name)
	})
	schemas, err := builder3.BuildOpenAPIDefinitionsForResources(specs.V3, slices.Collect(maps.Keys(models))...)
	if err != nil {
		return nil, fmt.Errorf("building OpenAPI: %w", err)
	}
	types, err := managedfields.NewTypeConverter(schemas, false)
	specs.Types = &plainTypes{TypeConverter: types}
	return specs, err
}

func reference(name, description string, ref common.ReferenceCallback) spec.Schema {
	return spec.Schema{SchemaProps: spec.SchemaProps{Description: description, Ref: ref(name)}}
}

func kindDefinition(root *crd.Schema, ref common.ReferenceCallback) common.OpenAPIDefinition {
	objectMeta := metav1.ObjectMeta{}.OpenAPIModelName()
	converted := convert("", root, ref)
	converted.Properties["metadata"] = reference(objectMeta, "Standard object metadata.", ref)
	return common.OpenAPIDefinition{
		Schema:       converted,
		Dependencies: []string{objectMeta, corev1.PodTemplateSpec{}.OpenAPIModelName(), resource.Quantity{}.OpenAPIModelName()},
	}
}

func listDefinition(item string, ref common.ReferenceCallback) common.OpenAPIDefinition {
	listMeta, itemSchema := metav1.ListMeta{}.OpenAPIModelName(), reference(item, "", ref)
	return common.OpenAPIDefinition{
		Schema: spec.Schema{SchemaProps: spec.SchemaProps{
			Type: []string{"object"}, Required: []string{"items"},
			Properties: map[string]spec.Schema{
				"apiVersion": *spec.StringProperty(),
				"kind":       *spec.StringProperty(),
				"metadata":   reference(listMeta, "Standard list metadata.", ref),
				"items":      *spec.ArrayProperty(&itemSchema),
			},
		}},
		Dependencies: []string{item, listMeta},
	}
}

func convert(name string, s *crd.Schema, ref common.ReferenceCallback) spec.Schema {
	switch {
	case name == "template":
		// Kubernetes' own definition knows every field of the Go type, which is newer than Kueue's schema.
		return reference(corev1.PodTemplateSpec{}.OpenAPIModelName(), s.Description, ref)
	case s.IsQuantity():
		return reference(resource.Quantity{}.OpenAPIModelName(), s.Description, ref)
	}
	out := spec.Schema{SchemaProps: spec.SchemaProps{
		Type: []string{s.Type}, Format: s.Format, Description: s.Description, Default: s.DefaultValue(),
		Pattern: s.Pattern, MinLength: s.MinLength, MaxLength: s.MaxLength, Minimum: s.Minimum,
		MinItems: s.MinItems, MaxItems: s.MaxItems, MaxProperties: s.MaxProperties,
	}}
	for _, value := range s.Enum {
		out.Enum = append(out.Enum, value)
	}
	for name, property := range s.Properties {
		out.SetProperty(name, convert(name, property, ref))
	}
	for _, name := range s.Required {
		if s.Properties[name].Default == nil {
			out.AddRequired(name)
		}
	}
	if s.AdditionalProperties != nil {
		out.AdditionalProperties = &spec.SchemaOrBool{Allows: true, Schema: new(convert("", s.AdditionalProperties, ref))}
	}
	if s.Items != nil {
		out.Items = &spec.SchemaOrArray{Schema: new(convert("", s.Items, ref))}
	}
	if s.MapType != "" {
		out.AddExtension("x-kubernetes-map-type", s.MapType)
	}
	if s.ListType != "" {
		out.AddExtension("x-kubernetes-list-type", s.ListType)
	}
	if s.ListMapKeys != nil {
		var keys []any
		for _, key := range s.ListMapKeys {
			keys = append(keys, key)
		}
		out.AddExtension("x-kubernetes-list-map-keys", keys)
	}
	return out
}
