package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

// Offline is a data directory that no server has open. Close releases it.
type Offline struct {
	lock *os.File
	path string
}

// Lock fails if the directory has no database, or a server has it open.
func Lock(dir string) (*Offline, error) {
	if err := Exists(dir); err != nil {
		return nil, err
	}
	return LockOrCreate(dir)
}

// Exists fails if the directory has no database.
func Exists(dir string) error {
	if !exists(filepath.Join(dir, fileName)) {
		return fmt.Errorf("%s is no data directory: it has no %s", dir, fileName)
	}
	return nil
}

// LockOrCreate is Lock for a directory that need not have a database, or exist.
func LockOrCreate(dir string) (*Offline, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := lockDirectory(dir)
	if err != nil {
		return nil, err
	}
	return &Offline{lock: lock, path: filepath.Join(dir, fileName)}, nil
}

// Close releases the directory.
func (o *Offline) Close() error { return o.lock.Close() }

// Check verifies the database, as a start does.
func (o *Offline) Check() (Report, error) { return verifyFile(o.path) }

// Defragment rewrites the database without its free pages. Revisions and history stay as they are.
func (o *Offline) Defragment() (before, after Report, err error) {
	if before, err = o.Check(); err != nil {
		return before, after, err
	}
	source, err := openDatabase(o.path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return before, after, err
	}
	defer source.Close()
	err = replaceFile(o.path, newSuffix, func(db *bbolt.DB) error {
		if err := bbolt.Compact(db, source, maxBatchSize); err != nil || !before.LostMeta {
			return err
		}
		return db.Update(skipRevisions)
	}, nil)
	if err != nil {
		return before, after, fmt.Errorf("%s is unchanged: %w", o.path, err)
	}
	after, err = o.Check()
	return before, after, err
}

// Replace makes a database of the items, at revisions beyond known. It returns the newest of them, and the
// name under which it has kept the former database, if there was one.
func (o *Offline) Replace(items iter.Seq2[kv.Item, error], known int64) (revision int64, aside string, err error) {
	fill := func(db *bbolt.DB) (err error) {
		revision, err = loadAll(db, items, known)
		return err
	}
	// A link, and not a rename: a server that found no database after a crash here would start empty.
	keep := func() error {
		name := o.path + ".before-" + time.Now().UTC().Format("20060102T150405.000Z")
		err := os.Link(o.path, name)
		if err == nil {
			aside = name
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	err = replaceFile(o.path, restoringSuffix, fill, keep)
	return revision, aside, err
}

// Load is Replace for a directory that has no database. The new one gets its name only if verify passes.
func (o *Offline) Load(items iter.Seq2[kv.Item, error], known int64, verify func(kv.Snapshotter) error) (revision int64, err error) {
	if exists(o.path) {
		return 0, fmt.Errorf("%s is not empty: it has a %s; move that away, or choose another --data-dir", filepath.Dir(o.path), fileName)
	}
	err = replaceFile(o.path, restoringSuffix, func(db *bbolt.DB) (err error) {
		if revision, err = loadAll(db, items, known); err != nil {
			return err
		}
		loaded := &Store{db: db, alive: context.Background()}
		loaded.published.Store(revision)
		return verify(loaded)
	}, nil)
	if err == nil {
		err = os.RemoveAll(o.path + copiedSuffix)
	}
	return revision, err
}

func loadAll(db *bbolt.DB, items iter.Seq2[kv.Item, error], known int64) (revision int64, err error) {
	err = createTables(db, kv.RevisionBeyond(known))
	next, stop := iter.Pull2(items)
	defer stop()
	for more := true; more && err == nil; {
		err = db.Update(func(tx *bbolt.Tx) (err error) {
			revision, more, err = load(tx, next)
			return err
		})
	}
	return revision, err
}

// load adds as many items as suit one transaction, and leaves no history.
func load(tx *bbolt.Tx, next func() (kv.Item, error, bool)) (revision int64, more bool, _ error) {
	t, err := openTables(tx)
	if err != nil {
		return 0, false, err
	}
	t.log.FillPercent = 0.9
	for size := 0; size < maxBatchSize; {
		var item kv.Item
		if item, err, more = next(); err != nil {
			return 0, false, err
		} else if !more {
			break
		}
		t.position = startingAt(t.revision + 1)
		r := record{revision: t.revision, created: t.revision, expires: item.Expires, key: []byte(item.Key), value: item.Value}
		if err := (&commit{tables: t}).insert(r); err != nil {
			return 0, false, err
		}
		size += recordHeaderSize + len(r.key) + len(r.value)
	}
	return t.revision, more, t.meta.Put([]byte(positionKey), t.encode())
}

// Remains is what could be read of a database, whole or damaged.
type Remains struct {
	// Revision is the highest that was found, or 0.
	Revision int64
	// Items has each key that was asked for, and on whose newest record the index and the log agree.
	Items []kv.Item
}

// Salvage reads some keys past any damage to the others.
func (o *Offline) Salvage(wanted func(key string) bool) (remains Remains, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil { // The disk has failed a read.
			remains.Items = nil
		}
	}()
	tree, err := openTree(o.path)
	if errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		return remains, nil
	} else if err != nil {
		return remains, err
	}
	defer tree.close()
	heads, newest := map[string]head{}, map[string]record{}
	_ = tree.walk(func(bucket string, key, value []byte) { // Damage elsewhere does not matter.
		switch {
		case bucket == keysBucket && len(value) == numberSize && wanted(string(key)):
			heads[string(key)] = decodeHead(value)
		case bucket == metaBucket && string(key) == positionKey:
			at, _ := decodePosition(value)
			remains.Revision = max(remains.Revision, at.revision)
		case bucket == logBucket && len(key) == numberSize:
			r, err := decodeRecord(numberAt(key, 0), value)
			remains.Revision = max(remains.Revision, r.revision)
			if err == nil && wanted(string(r.key)) && r.revision > newest[string(r.key)].revision {
				newest[string(r.key)] = r
			}
		}
	})
	for key, r := range newest {
		if r.value = bytes.Clone(r.value); heads[key].revision == r.revision && !r.isDeletion() {
			remains.Items = append(remains.Items, r.item())
		}
	}
	return remains, nil
}
