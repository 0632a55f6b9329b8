package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

const (
	fileName     = "sluice.db"
	lockFileName = "sluice.lock"
	// mapSize is address space, not memory. Growing the mapping would wait for every reader.
	mapSize = min(8<<30, 1<<(strconv.IntSize-2))
)

// lockDirectory uses a file of its own, so that the lock also covers replacing the database.
// The kernel drops it when the process dies.
func lockDirectory(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFileName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("data directory %s is in use by another server", dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// openFile creates the database if it does not exist. One that exists is verified before it is opened for writing.
func openFile(path string, firstRevision int64) (*bbolt.DB, position, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createFile(path, firstRevision); err != nil {
			return nil, position{}, fmt.Errorf("creating %s: %w", path, err)
		}
	}
	at, err := verifyFile(path)
	if errors.Is(err, errDamaged) {
		return nil, position{}, fmt.Errorf("%s is %w; it was left untouched: put a good copy in its place, or move it away to start empty", path, err)
	}
	if err != nil {
		return nil, position{}, fmt.Errorf("%s: %w", path, err)
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		InitialMmapSize: mapSize,
		// The free list is rebuilt at start, which saves writing it in every commit.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
		NoStatistics:   true,
	})
	return db, at, err
}

// createFile works under a temporary name, so that a crash never leaves half a database behind.
func createFile(path string, firstRevision int64) error {
	temporary := path + ".new"
	if err := os.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bbolt.Open(temporary, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		for _, name := range []string{metaBucket, logBucket, keysBucket, expiryBucket} {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		meta, start := tx.Bucket([]byte(metaBucket)), position{revision: firstRevision, floor: firstRevision, swept: firstRevision}
		return errors.Join(meta.Put([]byte(formatKey), encodeNumbers(formatVersion)), meta.Put([]byte(positionKey), start.encode()))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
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
