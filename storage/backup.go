package storage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/backup"
	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// periodicName is a time layout. The names sort by age, and no other file is taken for one.
	periodicName = "sluice-20060102T150405.000Z.backup"
	// backupRetry is the longest wait after a periodic backup has failed.
	backupRetry = 5 * time.Minute
)

// Backup writes all keys of the newest revision. The file cannot reuse pages meanwhile, so out must not wait for a client.
func (s *Store) Backup(ctx context.Context, out io.Writer) error {
	var writer *backup.Writer
	err := s.engine.Snapshot(func(revision int64) (err error) {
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

// BackupInfo describes a backup that is whole.
type BackupInfo struct {
	Revision int64
	Taken    time.Time
	Keys     int
}

func infoOf(b *backup.Backup) BackupInfo {
	return BackupInfo{Revision: b.Revision, Taken: b.Taken, Keys: b.Keys}
}

// SaveBackup puts what write produces in a file that only its owner can read. It leaves a file that is
// there as it is, unless the new one is synced and reads back whole.
func SaveBackup(path string, write func(io.Writer) error) (BackupInfo, error) {
	// Renaming over a device or a pipe would replace it.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return BackupInfo{}, fmt.Errorf("%s is not a regular file", path)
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
	b, err := backup.Verify(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return b, nil
}

// KeepBackups writes a backup into dir at each interval, and removes all but the newest few, until ctx ends.
// The interval runs from the newest one there, so restarts neither postpone a backup nor push old ones out.
func (s *Store) KeepBackups(ctx context.Context, dir string, interval time.Duration, keep int) {
	var wait time.Duration
	if taken, _ := periodicBackups(dir); len(taken) > 0 {
		newest := taken[len(taken)-1]
		s.lastBackup.Set(float64(newest.Unix()))
		wait = min(time.Until(newest.Add(interval)), interval)
	}
	for {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		wait = interval
		if err := s.rotateBackups(ctx, dir, keep); err != nil && ctx.Err() == nil {
			wait = min(interval, backupRetry)
			klog.FromContext(ctx).Error(err, "A periodic backup has failed", "retryIn", wait)
		}
	}
}

func (s *Store) rotateBackups(ctx context.Context, dir string, keep int) error {
	taken, err := periodicBackups(dir)
	if err != nil {
		return err
	}
	// The new one must sort last even if the clock has been set back, or it would be the first to go.
	stamp := time.Now().UTC().Truncate(time.Millisecond)
	if len(taken) > 0 && !stamp.After(taken[len(taken)-1]) {
		stamp = taken[len(taken)-1].Add(time.Millisecond)
	}
	path := filepath.Join(dir, stamp.Format(periodicName))
	info, err := SaveBackup(path, func(out io.Writer) error { return s.Backup(ctx, out) })
	if err != nil {
		return err
	}
	s.lastBackup.SetToCurrentTime()
	klog.FromContext(ctx).Info("Wrote a backup", "path", path, "revision", info.Revision)
	for _, old := range taken[:max(0, len(taken)+1-keep)] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, old.Format(periodicName))))
	}
	return err
}

// periodicBackups returns when those in dir were taken, the oldest first. It removes what a crash has left of one.
func periodicBackups(dir string) (taken []time.Time, _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if at, failure := time.Parse(periodicName, entry.Name()); failure == nil {
			taken = append(taken, at)
		} else if unfinished, _ := filepath.Match(".sluice-????????T??????.???Z.backup[0-9]*", entry.Name()); unfinished {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return taken, err
}
