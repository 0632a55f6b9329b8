// Package precheck looks at the body of a write to a custom kind before it is decoded into a Go type.
//
// Decoding loses what a CustomResourceDefinition would have seen: it cannot tell an absent number from
// 0, and it answers a value of the wrong type with a 400 that names no field.
package precheck

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/internal/limits"
)

// Filter comes after Bounds. It checks writes, and warns of deprecated versions. It leaves a body that it cannot read to the
// stock handler, which has the right error for it.
type Filter struct {
	Next       http.Handler
	Resources  map[schema.GroupResource]*registry.Resource
	Scheme     *runtime.Scheme
	Serializer runtime.NegotiatedSerializer
}

// write is one request's body, as decoded JSON.
type write struct {
	*http.Request
	info      *request.RequestInfo
	resource  *registry.Resource
	root      *crd.Schema
	mediaType types.PatchType
	document  any
}

func (f Filter) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	info, _ := request.RequestInfoFrom(r.Context())
	resource := f.Resources[schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}]
	if resource != nil && resource.Definition != nil && resource.Definition.Version(info.APIVersion) != nil {
		version := resource.Definition.Version(info.APIVersion)
		if version.DeprecationWarning != "" {
			warning.AddWarning(r.Context(), "", version.DeprecationWarning)
		}
		if info.Verb == "create" || info.Verb == "update" || info.Verb == "patch" {
			w := &write{Request: r, info: info, resource: resource, root: version.Schema.Root}
			if err := f.check(w); err != nil {
				responsewriters.ErrorNegotiated(err, f.Serializer, schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}, response, r)
				return
			}
			if w.mediaType == types.ApplyYAMLPatchType {
				r = r.WithContext(registry.WithApply(r.Context()))
			}
		}
	}
	f.Next.ServeHTTP(response, r)
}

func (f Filter) check(w *write) error {
	body, err := io.ReadAll(w.Body)
	if err != nil {
		return apierrors.NewBadRequest("reading the request: " + err.Error())
	}
	w.Body = io.NopCloser(bytes.NewReader(body))
	mediaType, _, _ := mime.ParseMediaType(w.Header.Get("Content-Type"))
	w.mediaType = types.PatchType(mediaType)
	if !w.decode(body) {
		return nil
	}
	var errs field.ErrorList
	var changed bool
	if w.mediaType == types.JSONPatchType {
		errs, changed = w.checkOperations(body, f.Scheme)
	} else {
		errs, changed = w.checkDocument()
	}
	if len(errs) > 0 {
		name := w.info.Name
		if object, ok := w.document.(map[string]any); ok && name == "" {
			name, _, _ = unstructured.NestedString(object, "metadata", "name")
		}
		return apierrors.NewInvalid(w.resource.Kind().GroupKind(), name, limits.Shorten(errs))
	}
	if changed {
		body, err = json.Marshal(w.document)
		w.Body = io.NopCloser(bytes.NewReader(body))
	}
	return err
}

func (w *write) decode(body []byte) bool {
	if json.Unmarshal(body, &w.document) == nil {
		return true
	}
	return strings.HasSuffix(string(w.mediaType), "yaml") && yaml.Unmarshal(body, &w.document) == nil
}

func (w *write) checkDocument() (errs field.ErrorList, changed bool) {
	object, ok := w.document.(map[string]any)
	if !ok {
		return nil, false
	}
	w.warnOfLostFields(object)
	errs, changed = w.checkSides(object, w.strictness())
	// A default in an apply would become the applier's own field. NormalizingConvertor sets it after the merge.
	return errs, w.mediaType != types.ApplyYAMLPatchType && w.root.Normalize(object, w.info.Verb == "patch") || changed
}

// checkSides checks the status, or all the rest. A write ignores the other side, so that is dropped if the
// decoder could stumble over it.
func (w *write) checkSides(object map[string]any, strictness crd.Strictness) (errs field.ErrorList, dropped bool) {
	relevant := map[string]any{}
	for name, value := range object {
		switch {
		case name == "metadata":
		case (name == "status") == (w.info.Subresource == "status"):
			relevant[name] = value
		case w.root.Check(map[string]any{name: value}, nil, crd.Strictness{Required: crd.Nowhere}) != nil:
			delete(object, name)
			dropped = true
		}
	}
	return w.root.Check(relevant, nil, strictness), dropped
}

func (w *write) stored() (runtime.Object, error) {
	return w.resource.Main.Get(request.WithNamespace(w.Context(), w.info.Namespace), w.info.Name, &metav1.GetOptions{})
}

func (w *write) strictness() crd.Strictness {
	strictness := crd.Strictness{Fractions: w.resource.DecodedFirst}
	creates := w.info.Verb == "create"
	if w.mediaType == types.ApplyYAMLPatchType && w.info.Subresource == "" {
		_, err := w.stored()
		creates = apierrors.IsNotFound(err)
	}
	switch {
	case creates && w.resource.DecodedFirst:
		strictness.Required = crd.Nowhere
	// Only lists in a status have the Go tags that make a strategic patch merge them.
	case w.mediaType == types.MergePatchType, w.mediaType == types.StrategicMergePatchType && w.info.Subresource == "":
		strictness.Required = crd.InLists
	case !creates && w.info.Verb == "patch":
		strictness.Required = crd.InAtomicLists
	}
	return strictness
}

// checkOperations tries a JSON patch on the stored object, and checks both sides of the result.
func (w *write) checkOperations(body []byte, scheme *runtime.Scheme) (errs field.ErrorList, changed bool) {
	operations, _ := w.document.([]any)
	for _, operation := range operations {
		operation, _ := operation.(map[string]any)
		pointer, _ := operation["path"].(string)
		switch schema := w.root.At(pointer); {
		case schema == nil:
		case operation["op"] == "remove" && schema.Type == "integer" && schema.Default != nil:
			operation["op"], operation["value"], changed = "replace", schema.DefaultValue(), true
		case operation["op"] == "add" || operation["op"] == "replace":
			changed = schema.Normalize(operation["value"], false) || changed
		}
	}
	if result, err := w.patched(body, scheme); err == nil {
		delete(result, "metadata")
		errs = w.root.Check(result, nil, crd.Strictness{Fractions: w.resource.DecodedFirst, FromGoType: true})
	}
	return errs, changed
}

func (w *write) patched(body []byte, scheme *runtime.Scheme) (result map[string]any, err error) {
	patch, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	stored, err := w.stored()
	if err != nil {
		return nil, err
	}
	if stored, err = scheme.ConvertToVersion(stored, schema.GroupVersion{Group: w.info.APIGroup, Version: w.info.APIVersion}); err != nil {
		return nil, err
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	if text, err = patch.Apply(text); err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &result)
	return result, err
}

// warnOfLostFields names what v1beta1 accepts and the stored version has no place for.
func (w *write) warnOfLostFields(object map[string]any) {
	spec, _ := object["spec"].(map[string]any)
	if w.info.APIVersion != "v1beta1" {
		return
	}
	if spec["retryDelayMinutes"] != nil {
		warning.AddWarning(w.Context(), "", "spec.retryDelayMinutes has no effect, and is not stored")
	}
	if source, _ := spec["priorityClassSource"].(string); spec["priorityClassName"] != nil && source == "" && w.info.Verb != "patch" {
		warning.AddWarning(w.Context(), "", "spec.priorityClassName has no effect, and is not stored, without spec.priorityClassSource")
	}
}

// NormalizingConvertor normalizes the result of a server-side apply, as it is given its Go type.
type NormalizingConvertor struct {
	runtime.ObjectConvertor
	// Definitions is by kind.
	Definitions map[string]*crd.Definition
}

// ConvertToVersion implements runtime.ObjectConvertor.
func (c NormalizingConvertor) ConvertToVersion(in runtime.Object, to runtime.GroupVersioner) (runtime.Object, error) {
	if merged, ok := in.(*unstructured.Unstructured); ok {
		kind := merged.GroupVersionKind()
		if definition := c.Definitions[kind.Kind]; definition != nil && definition.Version(kind.Version) != nil {
			definition.Version(kind.Version).Schema.Root.Normalize(merged.Object, false)
		}
	}
	return c.ObjectConvertor.ConvertToVersion(in, to)
}
