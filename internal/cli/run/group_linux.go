package run

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent covers the moment between the start and tie.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// tie has the kernel kill a group when this process dies, even if the front dies with it. When one end of a
// pipe closes, the other sends its owner a signal, which need not be SIGIO. Both are set up, as either may close first.
//
// This is the last line of defence, so the command runs on where a sandbox refuses it.
func tie(group int) (untie func()) {
	ends := make([]int, 2)
	if unix.Pipe2(ends, unix.O_CLOEXEC) != nil {
		return func() {}
	}
	for _, end := range ends {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			_, _ = unix.FcntlInt(uintptr(end), setting[0], setting[1])
		}
	}
	return func() {
		for _, end := range ends {
			unix.Close(end)
		}
	}
}
