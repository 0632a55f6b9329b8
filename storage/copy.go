package storage

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"time"

	"sluice.dev/sluice/storage/internal/bolt"
	"sluice.dev/sluice/storage/internal/etcd"
	"sluice.dev/sluice/storage/internal/kv"
)

// Copied describes a copy that has been verified.
type Copied struct {
	Keys int
	// Revision is above any that clients of the source have seen. History starts there, so they list again.
	Revision int64
}

// CopyToEtcd copies the database of a stopped server to an empty prefix. It calls progress after each key.
func CopyToEtcd(ctx context.Context, dir string, to Etcd, progress func(done, total int)) (Copied, error) {
	if err := bolt.Exists(dir); err != nil {
		return Copied{}, err
	}
	source, err := bolt.Open(dir, bolt.Options{ForCopy: true})
	if err != nil {
		return Copied{}, err
	}
	defer source.Close()
	t, err := newTransfer(ctx, source, progress)
	if err != nil {
		return Copied{}, err
	}
	copied, err := t.toEtcd(ctx, to)
	if err != nil {
		return copied, err
	}
	return copied, bolt.MarkCopied(dir)
}

// CopyFromEtcd copies a database that no replica serves to a data directory that has none.
func CopyFromEtcd(ctx context.Context, from Etcd, dir string, progress func(done, total int)) (Copied, error) {
	source, err := etcd.OpenUnused(ctx, from.config())
	if err != nil {
		return Copied{}, err
	}
	defer source.Close()
	t, err := newTransfer(ctx, source, progress)
	if err != nil {
		return Copied{}, err
	}
	target, err := bolt.LockOrCreate(dir)
	if err != nil {
		return Copied{}, err
	}
	defer target.Close()
	revision, err := target.Load(t.recorded(ctx), t.revision, func(copied kv.Snapshotter) error {
		return errors.Join(t.verify(copied), source.CheckUnused(ctx))
	})
	return Copied{Keys: len(t.sent), Revision: revision}, err
}

// RestoreToEtcd makes a database of a backup, under an empty prefix.
func RestoreToEtcd(ctx context.Context, path string, to Etcd) (Restored, error) {
	file, err := os.Open(path)
	if err != nil {
		return Restored{}, err
	}
	defer file.Close()
	b, err := verifyBackup(file, path)
	if err != nil {
		return Restored{}, err
	}
	restored := Restored{Backup: infoOf(b)}
	t := &transfer{items: b.Items(), revision: b.Revision, progress: func(int) {}}
	copied, err := t.toEtcd(ctx, to)
	for key := range t.sent {
		restored.supersedes(nil, kv.Item{Key: key})
	}
	restored.Revision = copied.Revision
	return restored, err
}

// transfer is keys on their way to another database.
type transfer struct {
	items iter.Seq2[kv.Item, error]
	// revision is the source's.
	revision int64
	progress func(done int)
	sent     map[string]fingerprint
}

type fingerprint struct {
	sum     [sha256.Size]byte
	expires int64
}

func newTransfer(ctx context.Context, source engine, progress func(done, total int)) (*transfer, error) {
	// The epoch, which is not copied, sorts before all other keys.
	all, err := source.Read(ctx, kv.Query{Range: kv.Range{Start: privatePrefix, End: kv.Prefix("").End}, CountOnly: true})
	errStopped := errors.New("stopped")
	return &transfer{
		revision: all.Revision, progress: func(done int) { progress(done, max(done, int(all.Count))) },
		items: func(yield func(kv.Item, error) bool) {
			err := snapshot(source, func(int64) error { return nil }, func(item kv.Item) error {
				// The target holds on to a value for longer than this call.
				if item.Value = bytes.Clone(item.Value); !yield(item, nil) {
					return errStopped
				}
				return nil
			})
			if err != nil && !errors.Is(err, errStopped) {
				yield(kv.Item{}, err)
			}
		},
	}, err
}

func (t *transfer) toEtcd(ctx context.Context, to Etcd) (Copied, error) {
	revision, err := etcd.Load(ctx, to.config(), t.recorded(ctx), kv.RevisionBeyond(t.revision), t.verify)
	return Copied{Keys: len(t.sent), Revision: revision}, err
}

// recorded yields the items, and keeps what verify needs.
func (t *transfer) recorded(ctx context.Context) iter.Seq2[kv.Item, error] {
	t.sent = map[string]fingerprint{}
	return func(yield func(kv.Item, error) bool) {
		for item, err := range t.items {
			if err = cmp.Or(err, ctx.Err()); !yield(item, err) || err != nil {
				return
			}
			t.sent[item.Key] = fingerprint{sum: sha256.Sum256(item.Value), expires: item.Expires}
			t.progress(len(t.sent))
		}
	}
}

// verify reads the target back.
func (t *transfer) verify(target kv.Snapshotter) error {
	missing := maps.Clone(t.sent)
	err := snapshot(target, func(int64) error { return nil }, func(item kv.Item) error {
		if sent := missing[item.Key]; sent.sum != sha256.Sum256(item.Value) || (sent.expires == 0) != (item.Expires == 0) {
			return fmt.Errorf("the copy of %s differs from its source", item.Key)
		}
		delete(missing, item.Key)
		return nil
	})
	for key, sent := range missing {
		if err == nil && (sent.expires == 0 || sent.expires > time.Now().UnixMilli()) {
			return fmt.Errorf("the copy lacks %s", key)
		}
	}
	return err
}
