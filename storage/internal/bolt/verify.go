package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// verifyFile reads the whole file without writing to it, and returns its position.
func verifyFile(path string) (at position, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return at, err
	}
	if info.Size() == 0 {
		return at, damaged("the file is empty")
	}
	// bbolt meets a damaged page with a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if _, isSystemError := errors.AsType[*fs.PathError](err); isSystemError {
		return at, err
	} else if errors.Is(err, bolterrors.ErrTimeout) {
		return at, errors.New("another program has the file open")
	} else if err != nil {
		return at, damaged("%v", err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged("the file is cut short at %d of %d bytes", info.Size(), tx.Size())
		}
		if err := verifyFormat(tx); err != nil {
			return err
		}
		t, err := openTables(tx)
		if err != nil {
			return err
		}
		at = t.position
		if err := t.verifyLog(); err != nil {
			return err
		}
		return t.verifyIndexes()
	})
	return at, err
}

func verifyFormat(tx *bbolt.Tx) error {
	var format []byte
	if meta := tx.Bucket([]byte(metaBucket)); meta != nil {
		format = meta.Get([]byte(formatKey))
	}
	if len(format) != numberSize || numberAt(format, 0) < 1 {
		return damaged("it has no format version, and may belong to another program")
	}
	if version := numberAt(format, 0); version > formatVersion {
		return fmt.Errorf("its format version is %d, and this Sluice reads up to %d: run a newer Sluice", version, formatVersion)
	}
	return nil
}

// verifyLog checks every record, that none is missing, and that each can be found from its key.
func (t *tables) verifyLog() error {
	var unswept int64
	err := t.log.ForEach(func(revision, data []byte) error {
		r, err := decodeRecord(numberAt(revision, 0), data)
		if err != nil {
			return err
		}
		if r.revision > t.swept {
			unswept++
		}
		if decodeHead(t.keys.Get(r.key)).revision < r.revision {
			return damaged("key %q is missing from the index", r.key)
		}
		return nil
	})
	if err == nil && unswept != t.revision-t.swept {
		return damaged("the log has %d of its last %d records", unswept, t.revision-t.swept)
	}
	return err
}

// verifyIndexes checks that all that points into the log finds its record.
func (t *tables) verifyIndexes() error {
	err := t.keys.ForEach(func(key, data []byte) error {
		h := decodeHead(data)
		r, err := t.record(h.revision)
		if err == nil && (!bytes.Equal(r.key, key) || r.isDeletion() != h.deleted) {
			return damaged("the index entry of key %q does not match its record", key)
		}
		return err
	})
	if err != nil {
		return err
	}
	return t.expiry.ForEach(func(key, _ []byte) error {
		r, err := t.record(numberAt(key, 1))
		if err == nil && !bytes.Equal(r.expiryKey(), key) {
			return damaged("the deadline of key %q does not match its record", r.key)
		}
		return err
	})
}
