package storage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"sluice.dev/sluice/storage/internal/backup"
	"sluice.dev/sluice/storage/internal/kv"
)

// Backup writes all keys of the newest revision. The file cannot reuse pages meanwhile, so out must not wait for a client.
func (s *Store) Backup(ctx context.Context, out io.Writer) error {
	var writer *backup.Writer
	err := snapshot(s.engine, func(revision int64) (err error) {
		writer, err = backup.NewWriter(out, revision, time.Now())
		return err
	}, func(item kv.Item) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return writer.Add(item)
	})
	if err != nil {
		return err
	}
	return writer.Close()
}

// snapshot leaves out what belongs to the processes that run.
func snapshot(source kv.Snapshotter, begin func(revision int64) error, visit func(kv.Item) error) error {
	return source.Snapshot(begin, func(item kv.Item) error {
		if item.Key == epochKey {
			return nil
		}
		return visit(item)
	})
}

// BackupInfo describes a backup that is whole.
type BackupInfo struct {
	Revision int64
	Taken    time.Time
	Keys     int
}

func infoOf(b *backup.Backup) BackupInfo {
	return BackupInfo{Revision: b.Revision, Taken: b.Taken, Keys: b.Keys}
}

// SaveBackup puts what write produces in a file that only its owner can read. It replaces only an
// earlier backup, and only once the new one is synced and reads back whole.
func SaveBackup(path string, write func(io.Writer) error) (BackupInfo, error) {
	if err := checkReplaceable(path); err != nil {
		return BackupInfo{}, err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return BackupInfo{}, fmt.Errorf("writing %s: %w", path, err)
	}
	defer file.Cleanup() //nolint:errcheck // It removes the temporary file after another error.
	buffered := bufio.NewWriterSize(file, 256<<10)
	if err := write(buffered); err != nil {
		return BackupInfo{}, err
	}
	if err := buffered.Flush(); err != nil {
		return BackupInfo{}, err
	}
	b, err := verifyBackup(file.File, "the new backup")
	if err != nil {
		return BackupInfo{}, err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return BackupInfo{}, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return BackupInfo{}, err
	}
	return infoOf(b), errors.Join(dir.Sync(), dir.Close())
}

// CheckBackup reads a backup to its end.
func CheckBackup(path string) (BackupInfo, error) {
	file, err := os.Open(path)
	if err != nil {
		return BackupInfo{}, err
	}
	defer file.Close()
	b, err := verifyBackup(file, path)
	if err != nil {
		return BackupInfo{}, err
	}
	return infoOf(b), nil
}

func verifyBackup(file *os.File, name string) (*backup.Backup, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory, and not a backup; name a data directory with --data-dir", name)
	}
	b, err := backup.Verify(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return b, nil
}

// checkReplaceable keeps a slip of the hand from putting a backup in the place of the database, or of a
// kubeconfig. The rename would also replace a device or a link itself, and not write to it.
func checkReplaceable(path string) error {
	if path == "" {
		return errors.New("the name of the backup is empty")
	}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !backup.Resembles(file) {
		return fmt.Errorf("%s exists and is not a backup, so it is not replaced; name another file", path)
	}
	return nil
}
