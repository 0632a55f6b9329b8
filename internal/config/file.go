package config

import (
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueueconfigv1beta1 "sigs.k8s.io/kueue/apis/config/v1beta1"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/yamlfile"
)

const (
	kind         = "Configuration"
	kueueV1beta1 = "config.kueue.x-k8s.io/v1beta1"
	kueueV1beta2 = "config.kueue.x-k8s.io/v1beta2"
)

// readFile returns a file's one object.
func readFile(path string) (map[string]any, error) {
	documents, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("%s: it has %d documents, and must have one, of kind %s", path, len(documents), kind)
	}
	document, ok := documents[0].Content.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s: it is not an object of kind %s", path, kind)
	}
	return document, nil
}

// decode returns a Configuration of any version in Sluice's form.
func decode(document map[string]any) (*v1alpha1.Configuration, field.ErrorList) {
	if document["kind"] != kind {
		return nil, field.ErrorList{notOneOf(field.NewPath("kind"), document["kind"], kind)}
	}
	switch document["apiVersion"] {
	case v1alpha1.APIVersion:
		return decodeAs[v1alpha1.Configuration](document)
	case kueueV1beta2:
		file, errs := decodeAs[kueueconfig.Configuration](document)
		return &v1alpha1.Configuration{Configuration: *file}, errs
	case kueueV1beta1:
		old, errs := decodeAs[kueueconfigv1beta1.Configuration](document)
		// Its defaults are not those of v1beta2, so they go in first.
		namespace, selector, integrations := old.Namespace, old.ManagedJobsNamespaceSelector, old.Integrations.DeepCopy()
		kueueconfigv1beta1.SetDefaults_Configuration(old)
		old.Namespace, old.ManagedJobsNamespaceSelector, old.Integrations = namespace, selector, integrations
		file := new(v1alpha1.Configuration)
		if err := old.ConvertTo(&file.Configuration); err != nil {
			errs = append(errs, field.InternalError(nil, err))
		}
		return file, errs
	}
	return nil, field.ErrorList{notOneOf(field.NewPath("apiVersion"), document["apiVersion"], v1alpha1.APIVersion, kueueV1beta2, kueueV1beta1)}
}

func decodeAs[T any](document map[string]any) (*T, field.ErrorList) {
	file := new(T)
	if errs := checkShape(document, reflect.TypeFor[T](), nil); len(errs) > 0 {
		return file, errs
	}
	if err := convert(document, file); err != nil {
		return file, field.ErrorList{field.InternalError(nil, err)}
	}
	return file, nil
}

// convert puts decoded JSON into a Go type.
func convert(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func notOneOf(path *field.Path, value any, choices ...string) *field.Error {
	if value == nil {
		return field.Required(path, "write "+strings.Join(choices, " or "))
	}
	return field.NotSupported(path, value, choices)
}

// fileError gives each of several errors a line.
func fileError(path string, errs field.ErrorList) error {
	if len(errs) == 1 {
		return fmt.Errorf("%s: %w", path, errs[0])
	}
	lines := make([]string, len(errs))
	for i, err := range errs {
		lines[i] = err.Error()
	}
	return fmt.Errorf("%s:\n  %s", path, strings.Join(lines, "\n  "))
}
