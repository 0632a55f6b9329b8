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

// decoded is the objects that the process holds anyway, by revision. Reads use them in place of decoding the same
// bytes again. A revision never changes its value, so an entry can be missing or useless, but not wrong.
type decoded struct {
	lock    sync.RWMutex
	objects map[int64]runtime.Object
}

// ShareAll lends the store all objects as they were at one revision, in place of any others. Nobody may change one
// afterwards. On etcd it takes none, since watch caches hold them there.
func (s *Store) ShareAll(byRevision map[int64]runtime.Object) {
	s.decoded.lock.Lock()
	defer s.decoded.lock.Unlock()
	if !s.shared {
		s.decoded.objects = byRevision
	}
}

// Share follows ShareAll with a later change and its object.
func (s *Store) Share(change Change, object runtime.Object) {
	s.decoded.lock.Lock()
	defer s.decoded.lock.Unlock()
	delete(s.decoded.objects, change.replaces)
	if s.decoded.objects != nil && !change.Deleted {
		s.decoded.objects[change.Revision] = object
	}
}

// at returns nil if it does not have the revision.
func (d *decoded) at(revision int64) runtime.Object {
	d.lock.RLock()
	defer d.lock.RUnlock()
	return d.objects[revision]
}

// recallingDecoder decodes only what is not decoded yet.
type recallingDecoder struct {
	etcd3.Decoder
	decoded *decoded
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
func (d *decoded) forList(ctx context.Context) context.Context {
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
