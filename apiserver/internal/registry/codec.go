package registry

import (
	stdjson "encoding/json"
	"fmt"
	"io"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/limits"
)

// storageCodec reads stored JSON of one kind. Right after a write, the same bytes are decoded for the
// writer's reply, for watches and for the feed. It does that once, and the last two share the result.
type storageCodec struct {
	runtime.Encoder
	newObject func() runtime.Object
	objects   *memo[runtime.Object]
	// specs is nil unless the kind has only a spec and a status. Most writes leave the spec as it was, and the jobs of
	// one batch have equal ones, which then take memory once.
	specs *memo[reflect.Value]
}

func newStorageCodec(encoder runtime.Encoder, newObject func() runtime.Object) *storageCodec {
	c := &storageCodec{Encoder: encoder, newObject: newObject}
	c.objects = newMemo(c.decode)
	const typeMetaSpecStatus = 4
	if example := newObject(); specOf(example).IsValid() && statusOf(example).IsValid() && reflect.TypeOf(example).Elem().NumField() == typeMetaSpecStatus {
		c.specs = newMemo(func(data []byte) (reflect.Value, error) {
			spec := reflect.New(specOf(example).Type())
			return spec.Elem(), json.Unmarshal(data, spec.Interface())
		})
	}
	return c
}

// Encode enforces the size limit here because dry runs, which never reach the store, pass through it too.
func (c *storageCodec) Encode(object runtime.Object, out io.Writer) error {
	return c.Encoder.Encode(object, limitedWriter{out})
}

// limitedWriter relies on the JSON encoder writing an object in one piece.
type limitedWriter struct{ io.Writer }

func (w limitedWriter) Write(data []byte) (int, error) {
	if len(data) > limits.ObjectBytes {
		return 0, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the object would take %d bytes, and the limit is %d", len(data), limits.ObjectBytes))
	}
	return w.Writer.Write(data)
}

// Decode fills into with a private copy. Without into, which is how watches call it, the result is
// shared: only its own fields, such as the resource version, may be set.
func (c *storageCodec) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	shared, err := c.objects.of(data)
	if err != nil {
		return nil, nil, err
	}
	if into == nil {
		return client.ShallowCopy(shared), nil, nil
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(shared.DeepCopyObject()).Elem())
	return into, nil, nil
}

// decode leaves out the version, which an object does not have in memory. The encoder of each reply sets it.
func (c *storageCodec) decode(data []byte) (runtime.Object, error) {
	object := c.newObject()
	if c.specs == nil {
		err := json.Unmarshal(data, object)
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		return object, err
	}
	parts := struct {
		Metadata metav1.Object      `json:"metadata"`
		Spec     stdjson.RawMessage `json:"spec"`
		Status   any                `json:"status"`
	}{Metadata: object.(metav1.ObjectMetaAccessor).GetObjectMeta(), Status: statusOf(object).Addr().Interface()}
	if err := json.Unmarshal(data, &parts); err != nil || parts.Spec == nil {
		return object, err
	}
	spec, err := c.specs.of(parts.Spec)
	specOf(object).Set(spec)
	return object, err
}
