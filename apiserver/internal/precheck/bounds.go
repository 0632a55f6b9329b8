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
	var kind schema.GroupVersionKind
	if resource := b.Resources[schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}]; resource != nil {
		kind = resource.Kind().GroupKind().WithVersion(info.APIVersion)
	}
	err = b.checkBody(r, body, b.Scheme.AllKnownTypes()[kind])
	if fault, ok := errors.AsType[*field.Error](err); ok {
		return apierrors.NewInvalid(kind.GroupKind(), info.Name, field.ErrorList{fault})
	} else if _, ok := errors.AsType[limits.SyntaxError](err); ok {
		return apierrors.NewBadRequest(err.Error())
	} else if err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	return nil
}

// checkBody is loose about the content type, of which the stock handlers accept many spellings.
func (b Bounds) checkBody(r *http.Request, body []byte, into reflect.Type) error {
	switch contentType := r.Header.Get("Content-Type"); {
	case bytes.HasPrefix(body, []byte(protobufMagic)):
		return b.checkProtobuf(body, into)
	case r.Method == http.MethodPatch && strings.HasPrefix(contentType, string(types.JSONPatchType)):
		return limits.CheckJSONPatch(body, into)
	case strings.Contains(contentType, "yaml") && !json.Valid(body):
		return limits.CheckYAML(body, into)
	}
	return limits.CheckJSON(body, into)
}

// checkProtobuf has to decode first. Only Kubernetes' own kinds have this form, and members store none of them.
func (b Bounds) checkProtobuf(body []byte, into reflect.Type) error {
	// Members do send reviews, which are never large. A value takes at least two bytes.
	if into == nil && len(body) > 2*limits.Values {
		return fmt.Errorf("for a protobuf body that is not stored, the limit is %d bytes", 2*limits.Values)
	}
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(b.Scheme, b.Scheme).Decode(body, nil, &envelope); err != nil || into == nil {
		return nil //nolint:nilerr // The stock handler has the right error.
	}
	object, ok := reflect.TypeAssert[interface{ Unmarshal([]byte) error }](reflect.New(into))
	if !ok || object.Unmarshal(envelope.Raw) != nil {
		return nil //nolint:nilerr // As above.
	}
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return limits.CheckJSON(text, into)
}
