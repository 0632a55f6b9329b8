package precheck

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/internal/limits"
)

// protobufMagic begins each of Kubernetes' messages.
const protobufMagic = "k8s\x00"

// Bounds refuses a body, on any route, whose decoding would take too much time or memory.
type Bounds struct {
	Next       http.Handler
	Resources  map[schema.GroupResource]*registry.Resource
	Scheme     *runtime.Scheme
	Serializer runtime.NegotiatedSerializer
}

func (b Bounds) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.ContentLength != 0 {
		if err := b.check(r); err != nil {
			responsewriters.ErrorNegotiated(err, b.Serializer, schema.GroupVersion{}, response, r)
			return
		}
	}
	b.Next.ServeHTTP(response, r)
}

func (b Bounds) check(r *http.Request) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, limits.BodyBytes+1))
	if err != nil {
		return apierrors.NewBadRequest("reading the request: " + err.Error())
	}
	if len(body) > limits.BodyBytes {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit is %d bytes", limits.BodyBytes))
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	info, _ := request.RequestInfoFrom(r.Context())
	to := b.targetOf(r.Method, info)
	err = b.checkBody(r, body, to)
	if fault, ok := errors.AsType[*field.Error](err); ok {
		return apierrors.NewInvalid(to.kind.GroupKind(), info.Name, field.ErrorList{fault})
	} else if _, ok := errors.AsType[limits.SyntaxError](err); ok || errors.Is(err, errOtherKind) {
		return apierrors.NewBadRequest(err.Error())
	} else if err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	return nil
}

func (b Bounds) targetOf(method string, info *request.RequestInfo) (to target) {
	version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	resource := b.Resources[version.WithResource(info.Resource).GroupResource()]
	switch {
	case method == http.MethodDelete || !info.IsResourceRequest:
		return target{takesNoObject: true}
	case resource != nil:
		to = target{kind: version.WithKind(resource.Kind().Kind), isStored: true}
	default:
		for kind := range b.Scheme.KnownTypes(version) {
			if plural, _ := meta.UnsafeGuessKindToResource(version.WithKind(kind)); plural.Resource == info.Resource {
				to.kind = version.WithKind(kind)
			}
		}
	}
	to.into = b.Scheme.AllKnownTypes()[to.kind]
	return to
}

// checkBody is loose about the content type, of which the stock handlers accept many spellings.
func (b Bounds) checkBody(r *http.Request, body []byte, to target) (err error) {
	switch contentType := strings.ToLower(r.Header.Get("Content-Type")); {
	case bytes.HasPrefix(body, []byte(protobufMagic)):
		return b.checkProtobuf(body, to)
	case r.Method == http.MethodPatch && strings.HasPrefix(contentType, string(types.JSONPatchType)):
		if err := limits.CheckJSONPatch(body, to.into); err != nil || !limits.IsSuspect(body) {
			return err
		}
		return to.checkKindAfter(body)
	case strings.Contains(contentType, "yaml") && !json.Valid(body):
		if body, err = limits.YAMLToJSON(body); err != nil {
			return err
		}
	}
	if err := limits.CheckJSON(body, to.into); err != nil || !limits.IsSuspect(body) {
		return err
	}
	return to.checkKindOf(body)
}

// checkProtobuf has to decode first. Only Kubernetes' own kinds have this form, and members store none of them.
func (b Bounds) checkProtobuf(body []byte, to target) error {
	// Members do send reviews, which are never large. A value takes at least two bytes.
	if !to.isStored && len(body) > 2*limits.Values {
		return fmt.Errorf("for a protobuf body that is not stored, the limit is %d bytes", 2*limits.Values)
	}
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(b.Scheme, b.Scheme).Decode(body, nil, &envelope); err != nil {
		return nil //nolint:nilerr // The stock handler has the right error.
	}
	if err := to.checkKind(envelope.APIVersion, envelope.Kind); err != nil || !to.isStored || to.into == nil {
		return err
	}
	object, ok := reflect.TypeAssert[interface{ Unmarshal([]byte) error }](reflect.New(to.into))
	if !ok || object.Unmarshal(envelope.Raw) != nil {
		return nil //nolint:nilerr // As above.
	}
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return limits.CheckJSON(text, to.into)
}
