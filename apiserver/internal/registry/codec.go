package registry

import (
	"fmt"
	"io"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"sluice.dev/sluice/apiserver/internal/memo"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/limits"
)

// storageCodec reads stored JSON of one kind. Right after a write, the same bytes are decoded for the
// writer's reply, for watches and for the feed. It does that once, and the last two share the result.
type storageCodec struct {
	runtime.Encoder
	objects *memo.Memo[runtime.Object]
}

// newStorageCodec takes a nil decode for plain JSON.
func newStorageCodec[T client.Object](encoder runtime.Encoder, newObject func() runtime.Object, decode func([]byte, T) error) *storageCodec {
	if decode == nil {
		decode = func(data []byte, object T) error { return json.Unmarshal(data, object) }
	}
	return &storageCodec{Encoder: encoder, objects: memo.New(func(data []byte) (runtime.Object, error) {
		object := newObject()
		err := decode(data, object.(T))
		// In memory an object has no version. The encoder of each reply sets it.
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		return object, err
	})}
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
	shared, err := c.objects.Decode(data)
	if err != nil {
		return nil, nil, err
	}
	if into == nil {
		return client.ShallowCopy(shared), nil, nil
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(shared.DeepCopyObject()).Elem())
	return into, nil, nil
}
