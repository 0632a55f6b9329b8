package storage

import (
	"context"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"sluice.dev/sluice/storage/internal/etcdclient"
)

// Decoded is the objects that the process holds anyway, by revision. Reads use them in place of decoding the same
// bytes again. A revision never changes its value, so an entry can be missing or useless, but not wrong.
// A nil one keeps nothing.
type Decoded struct {
	lock    sync.RWMutex
	objects map[int64]runtime.Object
}

// Reset forgets all but these, and keeps the map. Nobody may change an object afterwards.
func (d *Decoded) Reset(objects map[int64]runtime.Object) {
	if d == nil {
		return
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	d.objects = objects
}

// Apply follows a change, given its object.
func (d *Decoded) Apply(change Change, object runtime.Object) {
	if d == nil {
		return
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	delete(d.objects, change.Replaces)
	if d.objects == nil {
		d.objects = map[int64]runtime.Object{}
	}
	if !change.Deleted {
		d.objects[change.Revision] = object
	}
}

// at returns nil if it does not have the revision.
func (d *Decoded) at(revision int64) runtime.Object {
	d.lock.RLock()
	defer d.lock.RUnlock()
	return d.objects[revision]
}

// recallingDecoder decodes only what is not Decoded yet.
type recallingDecoder struct {
	etcd3.Decoder
	decoded *Decoded
	codec   runtime.Decoder
}

// Decode makes a private copy, because updates work on its result.
func (d recallingDecoder) Decode(data []byte, into runtime.Object, revision int64) error {
	known := d.decoded.at(revision)
	if reflect.TypeOf(known) != reflect.TypeOf(into) {
		return d.Decoder.Decode(data, into, revision)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(known.DeepCopyObject()).Elem())
	return nil
}

type listedKey struct{}

// forList lets a list leave the values of decoded objects in the file. It holds on to those objects, since the feed may
// replace them before the list comes to them.
func (d *Decoded) forList(ctx context.Context) context.Context {
	listed := map[int64]runtime.Object{}
	return etcdclient.WithSpare(context.WithValue(ctx, listedKey{}, listed), func(revision int64) bool {
		listed[revision] = d.at(revision)
		return listed[revision] != nil
	})
}

// DecodeListItem shares the object's maps and slices with the list, as a watch cache does.
func (d recallingDecoder) DecodeListItem(ctx context.Context, data []byte, revision uint64, _ func() runtime.Object) (runtime.Object, error) {
	if listed, _ := ctx.Value(listedKey{}).(map[int64]runtime.Object); listed[int64(revision)] != nil {
		return listed[int64(revision)], nil
	}
	item, err := runtime.Decode(d.codec, data)
	if err != nil {
		return nil, err
	}
	return item, apistorage.APIObjectVersioner{}.UpdateObject(item, revision)
}
