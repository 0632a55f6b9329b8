package etcd

import (
	"go.etcd.io/etcd/api/v3/mvccpb"

	"sluice.dev/sluice/storage/internal/kv"
)

// These follow the prefix, and are part of the stored format.
const (
	originKey      = "/origin"
	replicasFolder = "/replicas/"
	keysFolder     = "/keys"
)

// stride is how many revisions each of etcd's is divided into, and so the most writes in one transaction.
const stride = 64

// layout maps keys and revisions to etcd's.
//
// etcd gives all writes of a transaction one revision, and orders no two transactions that are under way at once.
// But each write needs a revision of its own, in the order in which it was queued. So a value starts with one byte
// that says how many writes follow it in its transaction, and its revision lies that far before the transaction's end.
// Only keys that expire together share a revision, as they do in Kubernetes.
type layout struct {
	prefix string
	// offset makes up for etcd's revision, which cannot be set.
	offset int64
}

func (l layout) key(key string) string { return l.prefix + keysFolder + key }

// end is the last revision within one of etcd's.
func (l layout) end(native int64) int64 { return l.offset + native*stride }

// native is etcd's revision within which a revision lies.
func (l layout) native(revision int64) int64 { return (revision - l.offset + stride - 1) / stride }

// encode keeps the byte printable, for those who look with etcdctl.
func encode(value []byte, following int) string { return string(rune('0'+following)) + string(value) }

// entry also takes a deletion, and a key that was read without its value.
func (l layout) entry(stored *mvccpb.KeyValue) kv.Entry {
	e := kv.Entry{Key: string(stored.Key[len(l.prefix)+len(keysFolder):]), Revision: l.end(stored.ModRevision)}
	if len(stored.Value) > 0 {
		e.Value, e.Revision = stored.Value[1:], e.Revision-int64(stored.Value[0]-'0')
	}
	// Only a creation shows its exact revision, and only whether an entry is one matters.
	if stored.CreateRevision == stored.ModRevision {
		e.CreateRevision = e.Revision
	} else if stored.CreateRevision != 0 {
		e.CreateRevision = l.end(stored.CreateRevision)
	}
	return e
}
