package machine

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// Memory is in bytes.
func Memory() (int64, error) {
	size, err := unix.SysctlUint64("hw.memsize")
	return int64(size), err
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It counts from the boot, sleep included.
	return time.Duration(now.Nano())
}

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func namespaces() string { return "" }

// zombieState is SZOMB of <sys/proc.h>.
const zombieState = 5

func inspect(pid int) (started uint64, zombie bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, false
	}
	return uint64(info.Proc.P_starttime.Nano()), info.Proc.P_stat == zombieState
}

// hasOnlyZombies need not look, since launchd collects orphans.
func hasOnlyZombies(int) bool { return false }

// Claim needs Linux.
func Claim(name string) (io.Closer, error) {
	return nil, fmt.Errorf("claiming %s on macOS: %w", name, errors.ErrUnsupported)
}

// Claims finds none, since none can be made.
func Claims(string) ([]string, error) { return nil, nil }
