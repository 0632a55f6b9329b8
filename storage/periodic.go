package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/klog/v2"
)

const (
	// periodicLayout is the start of a name, by which the names sort by age.
	periodicLayout = "sluice-20060102T150405.000Z"
	// seriesName has a slash, so that a restore takes it from the backup, as it does the objects.
	seriesName = "backups/series"
	// backupRetry is the longest wait after a periodic backup has failed.
	backupRetry = 5 * time.Minute
)

// series is the periodic backups of one database, whose ID is in their names. So a server that has lost its
// database, and starts empty, does not push out the backups that could bring it back.
type series struct{ dir, id string }

func (s series) suffix() string { return "-" + s.id + ".backup" }

func (s series) path(taken time.Time) string {
	return filepath.Join(s.dir, taken.Format(periodicLayout)+s.suffix())
}

// list returns when they were taken, the oldest first. It removes what a crash has left of one.
func (s series) list() (taken []time.Time, _ error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		stamp, isOwn := strings.CutSuffix(entry.Name(), s.suffix())
		if at, failure := time.Parse(periodicLayout, stamp); isOwn && failure == nil {
			taken = append(taken, at)
		} else if unfinished, _ := filepath.Match(".sluice-*"+s.suffix()+"[0-9]*", entry.Name()); unfinished {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return taken, err
}

func (s *Store) backupsIn(ctx context.Context, dir string) (_ series, taken []time.Time, _ error) {
	id, err := s.LoadOrCreate(ctx, seriesName, func() ([]byte, error) { return []byte(strings.ToLower(rand.Text()[:8])), nil })
	if err != nil {
		return series{}, nil, err
	}
	own := series{dir: dir, id: string(id)}
	taken, err = own.list()
	return own, taken, err
}

// KeepBackups writes a backup into dir at each interval, and removes all but the newest few, until ctx ends.
// The interval runs from the newest one there, so restarts neither postpone a backup nor push old ones out.
// It leaves those of other databases alone.
func (s *Store) KeepBackups(ctx context.Context, dir string, interval time.Duration, keep int) {
	var wait time.Duration
	if _, taken, _ := s.backupsIn(ctx, dir); len(taken) > 0 {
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
	own, taken, err := s.backupsIn(ctx, dir)
	if err != nil {
		return err
	}
	// The new one must sort last even if the clock has been set back, or it would be the first to go.
	stamp := time.Now().UTC().Truncate(time.Millisecond)
	if len(taken) > 0 && !stamp.After(taken[len(taken)-1]) {
		stamp = taken[len(taken)-1].Add(time.Millisecond)
	}
	info, err := SaveBackup(own.path(stamp), func(out io.Writer) error { return s.Backup(ctx, out) })
	if err != nil {
		return err
	}
	s.lastBackup.SetToCurrentTime()
	klog.FromContext(ctx).Info("Wrote a backup", "path", own.path(stamp), "revision", info.Revision)
	for _, old := range taken[:max(0, len(taken)+1-keep)] {
		err = errors.Join(err, os.Remove(own.path(old)))
	}
	return err
}
