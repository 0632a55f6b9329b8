package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	fileName     = "sluice.db"
	lockFileName = "sluice.lock"
	// A database is built under one of these suffixes. A restore has its own, because a start must not overlook it.
	newSuffix, restoringSuffix = ".new", ".restoring"
	// copiedSuffix names an empty file beside a database that has been copied to another engine, and not served since.
	copiedSuffix = ".copied"
	// mapSize is address space, not memory. Growing the mapping would wait for every reader.
	mapSize = min(8<<30, 1<<(strconv.IntSize-2))
	// lockTimeout is how long another program gets to close the database.
	lockTimeout = time.Second
)

var errOpenElsewhere = errors.New("another program has the file open")

// lockDirectory uses a file of its own, so that the lock also covers replacing the database.
// The kernel drops it when the process dies.
func lockDirectory(dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFileName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("data directory %s is in use by another server", dir)
	} else if err == nil {
		err = giveToOwner(lock.Name())
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// giveToOwner keeps a repair by root from locking out the user who owns the directory.
func giveToOwner(path string) error {
	info, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t); os.Geteuid() == 0 && owner.Uid != 0 {
		return os.Lchown(path, int(owner.Uid), int(owner.Gid))
	}
	return nil
}

// openDatabase gives up on bbolt's own lock, for which that would wait for ever. Even a reader keeps a writer out.
func openDatabase(path string, options bbolt.Options) (*bbolt.DB, error) {
	options.Timeout = lockTimeout
	db, err := bbolt.Open(path, 0o600, &options)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errOpenElsewhere
	}
	return db, err
}

func openForWriting(path string) (*bbolt.DB, error) {
	db, err := openDatabase(path, bbolt.Options{
		InitialMmapSize: mapSize,
		// The free list is rebuilt at start, which saves writing it in every commit.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	})
	if err == nil {
		// bbolt would grow the file by a hole, for which the disk may turn out to have no room.
		db.AllocSize = 0
	}
	return db, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// createFile makes an empty database, unless that would take the place of one that was being restored.
func createFile(path string, wasServed bool, options Options) error {
	if exists(path + restoringSuffix) {
		return fmt.Errorf("a restore was interrupted before it had made %s: run `sluice restore` again, or delete %s to start empty", path, path+restoringSuffix)
	}
	if wasServed {
		options.Log.Error(nil, "The database is gone from a data directory that has been in use, so Sluice starts empty", "path", path)
	}
	err := replaceFile(path, newSuffix, func(db *bbolt.DB) error { return createTables(db, options.FirstRevision) }, nil)
	if err != nil {
		return fmt.Errorf("creating %s: %w", path, err)
	}
	return nil
}

// MarkCopied has the next start warn, and jump past the revisions that the copy has given out.
func MarkCopied(dir string) error {
	path := filepath.Join(dir, fileName+copiedSuffix)
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return giveToOwner(path)
}

// openFile verifies the database before it opens it for writing.
func openFile(path string, options Options) (*bbolt.DB, error) {
	report, err := verifyFile(path)
	if err != nil {
		return nil, err
	}
	for _, suffix := range []string{newSuffix, restoringSuffix} {
		if os.Remove(path+suffix) == nil {
			options.Log.Error(nil, "A restore or a defrag was interrupted, so the database is the one from before", "removed", path+suffix)
		}
	}
	// A copy by hand, or a pod's fsGroup, may have opened it to others. Only its owner can close it again.
	if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	db, err := openForWriting(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	switch {
	case !options.ForCopy && exists(path+copiedSuffix):
		options.Log.Error(nil, "This database has been copied to etcd, and lacks whatever was changed there. All clients will list again", "path", path)
		if err = db.Update(skipRevisions); err == nil {
			err = os.Remove(path + copiedSuffix)
		}
	case report.LostMeta:
		options.Log.Error(nil, "One of the database's two meta pages is unreadable, so its last commit may be lost. All clients will list again", "path", path)
		err = db.Update(skipRevisions)
	default:
		// A process that was killed in its last sync has left a commit that can be read, and is not durable.
		err = db.Sync()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("writing %s: %w", path, err), db.Close())
	}
	return db, nil
}

// skipRevisions drops the history, so that a client which has seen a lost commit gets 410.
func skipRevisions(tx *bbolt.Tx) error {
	t, err := openTables(tx)
	if err != nil {
		return err
	}
	if err := (&commit{tables: t}).sweep(t.revision); err != nil {
		return err
	}
	return t.meta.Put([]byte(positionKey), startingAt(kv.RevisionBeyond(t.revision)).encode())
}

func createTables(db *bbolt.DB, revision int64) error {
	return db.Update(func(tx *bbolt.Tx) error {
		for _, name := range []string{metaBucket, logBucket, keysBucket, expiryBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		meta := tx.Bucket([]byte(metaBucket))
		return errors.Join(meta.Put([]byte(formatKey), encodeNumbers(formatVersion)), meta.Put([]byte(positionKey), startingAt(revision).encode()))
	})
}

// replaceFile fills a database under a temporary name and verifies it, so that a crash or a failure never
// leaves half of one behind. beforeRename may be nil.
func replaceFile(path, suffix string, fill func(*bbolt.DB) error, beforeRename func() error) error {
	temporary := path + suffix
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(temporary)
	db, err := openForWriting(temporary)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(db), db.Close(), giveToOwner(temporary)); err != nil {
		return err
	}
	if _, err := verify(temporary); err != nil {
		return fmt.Errorf("%s: %w", temporary, err)
	}
	if beforeRename != nil {
		if err := beforeRename(); err != nil {
			return err
		}
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
