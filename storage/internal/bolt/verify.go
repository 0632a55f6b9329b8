package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"

	"go.etcd.io/bbolt"
)

// Report describes a file that is whole.
type Report struct {
	Path     string
	Format   int64
	Revision int64
	Keys     int
	// Used is the part of Size that holds keys and their history.
	Size, Used int64
	// LostMeta says that one of bbolt's two meta pages is unreadable. If it was the newer, the last commit is gone.
	LostMeta bool
}

// verifyFile reads the whole file without writing to it. Its error names the file, and the way out.
func verifyFile(path string) (Report, error) {
	report, err := verify(path)
	if errors.Is(err, errDamaged) {
		return report, fmt.Errorf("%s is %w; it was left untouched: bring back a backup with `sluice restore`, or move the file away to start empty", path, err)
	} else if err != nil {
		return report, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

func verify(path string) (report Report, err error) {
	// A number of the wrong length is met with a panic, and a disk that fails a read with a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	tree, err := openTree(path)
	if err != nil {
		return report, err
	}
	defer tree.close()
	db, err := openDatabase(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return report, openFailure(err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := tree.walk(func(string, []byte, []byte) {}); err != nil {
		return report, err
	}
	report = Report{Path: path, Format: formatVersion, Size: int64(len(tree.data)), Used: tree.used(), LostMeta: tree.lostMeta}
	err = db.View(func(tx *bbolt.Tx) error {
		if err := verifyFormat(tx); err != nil {
			return err
		}
		t, err := openTables(tx)
		if err != nil {
			return err
		}
		report.Revision = t.revision
		if err := t.verifyLog(); err != nil {
			return err
		}
		report.Keys, err = t.verifyIndexes()
		return err
	})
	return report, err
}

// openFailure blames the file only if the system has not failed. bbolt returns a bare number from flock and mmap.
func openFailure(err error) error {
	if _, isOfSystem := errors.AsType[syscall.Errno](err); isOfSystem || errors.Is(err, errOpenElsewhere) {
		return err
	}
	return damaged("%v", err)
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
		return fmt.Errorf("its format version is %d, and this Sluice reads up to %d: run a newer Sluice, or bring back a backup from before the upgrade with `sluice restore`", version, formatVersion)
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
		newest := decodeHead(t.keys.Get(r.key)).revision
		if newest < r.revision {
			return damaged("key %q is missing from the index", r.key)
		}
		if r.revision > t.swept && !r.isCreation() && t.log.Get(encodeNumbers(r.previous)) == nil {
			return damaged("the record before revision %d is missing", r.revision)
		}
		if newest == r.revision && r.expires != 0 {
			if deadline, _ := t.expiry.Cursor().Seek(r.expiryKey()); !bytes.Equal(deadline, r.expiryKey()) {
				return damaged("the deadline of key %q is missing", r.key)
			}
		}
		return nil
	})
	if err == nil && unswept != t.revision-t.swept {
		return damaged("the log has %d of its last %d records", unswept, t.revision-t.swept)
	}
	return err
}

// verifyIndexes checks that all that points into the log finds its record. It counts the live keys.
func (t *tables) verifyIndexes() (live int, err error) {
	err = t.keys.ForEach(func(key, data []byte) error {
		h := decodeHead(data)
		if !h.deleted {
			live++
		}
		r, err := t.record(h.revision)
		if err == nil && (!bytes.Equal(r.key, key) || r.isDeletion() != h.deleted) {
			return damaged("the index entry of key %q does not match its record", key)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return live, t.expiry.ForEach(func(key, _ []byte) error {
		r, err := t.record(numberAt(key, 1))
		if err == nil && !bytes.Equal(r.expiryKey(), key) {
			return damaged("the deadline of key %q does not match its record", r.key)
		}
		return err
	})
}
