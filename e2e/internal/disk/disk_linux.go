package disk

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// Point is a place in a commit.
type Point string

// These come in this order. A call has not been made yet at its point.
const (
	DataWrite Point = "before a data page is written"
	DataSync  Point = "before the data is synced"
	MetaWrite Point = "before the meta page is written"
	// MetaSync is where bbolt's readers can see a commit that is not durable.
	MetaSync Point = "before the meta page is synced"
	// Synced is where the commit is durable, and neither published nor acknowledged.
	Synced Point = "before publication"
)

// Hook is called at each point, and may block. It returns the call's error, or 0 to let it go on.
type Hook func(Point) syscall.Errno

// sectorSize is what a disk writes whole or not at all.
const sectorSize = 512

// Disk watches one file, across the lives of the programs that write it.
type Disk struct {
	path     string
	listener int
	work     chan func()
	closed   atomic.Bool
	serving  sync.WaitGroup
	hook     atomic.Pointer[Hook]

	lock sync.Mutex
	// unsynced has what each write since the last sync has replaced, the oldest first.
	unsynced  []extent
	wroteMeta bool
	failure   error
}

type extent struct {
	offset int64
	data   []byte
}

// New watches a file in a directory that exists.
func New(path string) (*Disk, error) {
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	d, started := &Disk{path: filepath.Join(dir, filepath.Base(path)), work: make(chan func())}, make(chan error)
	go func() {
		// The filter cannot be taken off, so the thread is never unlocked, and ends with this goroutine.
		runtime.LockOSThread()
		listener, err := intercept()
		d.listener = listener
		if started <- err; err != nil {
			return
		}
		for f := range d.work {
			f()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	d.serving.Go(func() {
		for !d.closed.Load() {
			if n, ok := receive(d.listener); ok {
				send(d.listener, d.answer(n))
			}
		}
	})
	return d, nil
}

// Start calls a function. The programs that it starts in its own goroutine write to this disk.
func (d *Disk) Start(start func()) {
	done := make(chan struct{})
	d.work <- func() {
		defer close(done)
		start()
	}
	<-done
}

// Close comes after the programs have ended.
func (d *Disk) Close() error {
	d.closed.Store(true)
	close(d.work)
	d.serving.Wait()
	return errors.Join(d.failure, unix.Close(d.listener))
}

// SetHook replaces the hook. It may be nil.
func (d *Disk) SetHook(hook Hook) { d.hook.Store(&hook) }

func (d *Disk) reach(point Point) syscall.Errno {
	if hook := d.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(point)
	}
	return 0
}

func (d *Disk) answer(n notification) reply {
	if path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", n.thread, n.args[0])); path != d.path {
		return n.proceed()
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	if n.call == unix.SYS_PWRITE64 {
		size, offset := int64(n.args[2]), int64(n.args[3])
		point := DataWrite
		if d.wroteMeta = offset < 2*int64(os.Getpagesize()); d.wroteMeta {
			point = MetaWrite
		}
		if errno := d.reach(point); errno != 0 {
			return n.returns(errno)
		}
		d.failure = errors.Join(d.failure, d.remember(offset, size))
		return n.proceed()
	}
	point := DataSync
	if d.wroteMeta {
		point = MetaSync
	}
	if errno := d.reach(point); errno != 0 {
		return n.returns(errno)
	}
	// What is durable is for this type to say, so the real disk need not be waited for.
	if d.unsynced, d.wroteMeta = nil, false; point == MetaSync {
		return n.returns(d.reach(Synced))
	}
	return n.returns(0)
}

func (d *Disk) remember(offset, size int64) error {
	file, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer file.Close()
	old := extent{offset, make([]byte, size)}
	if _, err := file.ReadAt(old.data, offset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	d.unsynced = append(d.unsynced, old)
	return nil
}

// CutPower comes after the program has ended. Of the sectors that were written and not synced it drops all,
// or a random part, which tears pages. It returns how many it has dropped.
func (d *Disk) CutPower(random *rand.Rand) (dropped int, _ error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	file, err := os.OpenFile(d.path, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	tears := random.IntN(2) == 0
	for _, old := range slices.Backward(d.unsynced) {
		offset := old.offset
		for sector := range slices.Chunk(old.data, sectorSize) {
			if !tears || random.IntN(2) == 0 {
				if _, err := file.WriteAt(sector, offset); err != nil {
					return dropped, err
				}
				dropped++
			}
			offset += sectorSize
		}
	}
	d.unsynced = nil
	return dropped, nil
}
