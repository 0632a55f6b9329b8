package run

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// terminal is the front's controlling terminal, which only one process group at a time may read. A command that
// has it to itself gets it from the start. In a pipeline or a script, others need it too, so the command gets it
// only by asking. The zero value is for a front without one.
//
// Calls fail once the terminal has hung up, and there is then nothing to put right.
type terminal struct {
	device *os.File
	// modes are as they were before the command.
	modes           *term.State
	isLent, wasLent bool
	sawInterrupt    bool
}

func openTerminal() *terminal {
	device, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return new(terminal)
	}
	t := &terminal{device: device}
	// In the background, the modes are those of the shell's line editor.
	if foregroundOf(device) == syscall.Getpgrp() {
		t.modes, _ = term.GetState(int(device.Fd()))
	}
	return t
}

// foregroundOf is 0 unless the file is this process's controlling terminal.
func foregroundOf(file *os.File) int {
	group, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	if err != nil {
		return 0
	}
	return group
}

// soleJob returns the front's group if it was made for the front, and both input and output are the terminal.
func (t *terminal) soleJob() int {
	if t.device != nil && syscall.Getpgrp() == os.Getpid() && foregroundOf(os.Stdin) != 0 && foregroundOf(os.Stdout) != 0 {
		return os.Getpid()
	}
	return 0
}

// lend reports whether the group has the terminal now. From the background it cannot be given.
func (t *terminal) lend(group int) bool {
	if t.device == nil || group == 0 {
		return false
	}
	if holder := foregroundOf(t.device); holder == syscall.Getpgrp() || holder == group {
		t.isLent = unix.IoctlSetPointerInt(int(t.device.Fd()), unix.TIOCSPGRP, group) == nil
		return t.isLent
	}
	return false
}

// reclaim takes the terminal back if it is lent. A command that was killed may have left it raw.
func (t *terminal) reclaim(restore bool) {
	if t.wasLent, t.isLent = t.isLent, false; !t.wasLent {
		return
	}
	_ = unix.IoctlSetPointerInt(int(t.device.Fd()), unix.TIOCSPGRP, syscall.Getpgrp())
	if restore && t.modes != nil {
		_ = term.Restore(int(t.device.Fd()), t.modes)
	}
}

// interrupt ends the front by SIGINT, since a shell goes on with its loop or script after a mere status of 130.
func (t *terminal) interrupt() {
	if t.device == nil {
		return
	}
	target := os.Getpid()
	if t.wasLent && !t.sawInterrupt {
		// The key reached only the command, and was meant for the front's whole job.
		target = 0
	}
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(target, syscall.SIGINT)
	// Another thread takes the signal, unless it was ignored when the front started.
	time.Sleep(time.Second)
}

// isUnderJobControl is false where no shell would resume a suspended front, as under `ssh -t`.
func isUnderJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp()
}
