package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// defaultReserve has room to copy a page of the four largest records.
	defaultReserve = 8 << 20
	// maxGrowthStep bounds how long growing the file delays a commit.
	maxGrowthStep = 8 << 20
	// modestGrowth is more than an admission, a finish or a deletion mark adds to an object.
	modestGrowth = 8 << 10
)

var errDiskFull = fmt.Errorf("%w: the disk has no room left; delete objects, or free space on the disk", kv.ErrFull)

// space keeps written blocks beyond the end of bbolt's pages. A full disk then shows as a failure to add to
// them, which harms nothing, and not in the middle of a commit. Only the writer calls its methods.
type space struct {
	file           *os.File
	log            klog.Logger
	quota, reserve int64

	// The disk has blocks for the first allocated bytes of the file, and bbolt has pages up to end.
	allocated, end int64
	// diskIsFull says that the last attempt to grow has failed.
	diskIsFull bool
	saidFull   bool
	saidAt     time.Time

	used atomic.Int64
	full atomic.Bool
	// crowded asks the compactor not to wait for its interval.
	crowded chan struct{}
}

func newSpace(tx *bbolt.Tx, options Options) (*space, error) {
	file, err := os.OpenFile(tx.DB().Path(), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &space{file: file, log: options.Log, quota: options.Quota, reserve: options.Reserve, allocated: info.Size(), crowded: make(chan struct{}, 1)}
	// bbolt by itself, and some ways of copying a file, leave a hole at the end.
	if info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() {
		s.allocated = tx.Size()
	}
	return s, s.measure(tx)
}

func (s *space) measure(tx *bbolt.Tx) error {
	stats := tx.DB().Stats()
	s.end = tx.Size()
	s.used.Store(s.end - int64(stats.FreePageN+stats.PendingPageN)*int64(tx.DB().Info().PageSize))
	return nil
}

// provide restores the reserve if the disk allows.
func (s *space) provide() error {
	missing := s.end + s.reserve - s.allocated
	if missing < 0 {
		s.diskIsFull = false
		return nil
	}
	// The margin lets the reserve be whole after a commit too, and spares most commits the growing.
	if err := s.grow(missing + min(max(s.end, s.reserve)/8, maxGrowthStep)); !isOutOfRoom(err) {
		return err
	}
	return nil
}

// grow writes zeros, which unlike fallocate works on every file system and makes later syncs cheaper.
func (s *space) grow(size int64) error {
	zeros := make([]byte, 64<<10)
	var err error
	for goal := s.allocated + size; s.allocated < goal && err == nil; {
		var written int
		written, err = s.file.WriteAt(zeros, s.allocated)
		s.allocated += int64(written)
	}
	if s.diskIsFull = err != nil; s.diskIsFull {
		return err
	}
	return s.file.Sync()
}

// isOutOfRoom reports a failure that leaves the last commit in force. That of a sync, which bbolt returns
// without a path, leaves it unknown. A file system that copies on write can refuse to overwrite a page.
func isOutOfRoom(err error) bool {
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Op == "write" {
		return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
	}
	return errors.Is(err, bolterrors.ErrMaxSizeReached)
}

func (s *space) budget(hasHistory bool) budget {
	return budget{quota: s.quota, reserve: s.reserve, used: s.used.Load(), allocated: s.allocated, diskIsFull: s.diskIsFull, hasHistory: hasHistory}
}

// review follows each commit. It wakes the compactor when room is short, and logs when that starts or ends.
func (s *space) review(hasHistory bool) {
	b := s.budget(hasHistory)
	if hasHistory && (b.used > b.quota-b.quota/5 || b.diskIsFull && b.room() < 2*b.reserve) {
		select {
		case s.crowded <- struct{}{}:
		default:
		}
	}
	refusal := b.spend(kv.Write{}, nil)
	s.full.Store(refusal != nil)
	switch {
	// A store at its limit goes back and forth with each compaction.
	case refusal != nil && !s.saidFull && time.Since(s.saidAt) > time.Minute:
		s.saidFull, s.saidAt = true, time.Now()
		s.log.Error(refusal, "Refusing to create objects")
	case refusal == nil && s.saidFull:
		s.saidFull = false
		s.log.Info("The storage has room again")
	}
}

// budget decides which writes of a commit are let in as room runs out. Those that add data are the first to
// be refused, and those that free it the last, so that what is left always suffices to compact.
type budget struct {
	quota, reserve  int64
	used, allocated int64
	diskIsFull      bool
	// hasHistory says that a compaction could free something.
	hasHistory bool
}

func (b *budget) room() int64 { return b.allocated - b.used }

// spend counts a write, or says why it is refused. current is nil for a creation.
func (b *budget) spend(write kv.Write, current *record) error {
	size := int64(recordHeaderSize + len(write.Key) + len(write.Value))
	var mustLeave int64
	switch {
	case !write.Essential && (current == nil || len(write.Value) > len(current.value)+modestGrowth):
		if b.used >= b.quota {
			return fmt.Errorf("%w: the database has reached its quota of %s; delete objects, or raise --storage-quota",
				kv.ErrFull, resource.NewQuantity(b.quota, resource.BinarySI))
		}
		mustLeave = b.reserve
	case current == nil || len(write.Value) > len(current.value):
		mustLeave = b.reserve / 2
	case b.hasHistory:
		mustLeave = b.reserve / 4
	}
	if b.diskIsFull && b.room() < mustLeave {
		return errDiskFull
	}
	b.used += size
	return nil
}
