package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"sluice.dev/sluice/internal/machine"
)

// lookInterval is the time between two looks at processes that are not ours to wait for.
const lookInterval = 100 * time.Millisecond

// group is a running command, with all that it has started. Those that have made a process group of their own, as
// `timeout` does, are strays.
type group struct {
	id int
	// changes has each suspension of the command, and last its end.
	changes chan syscall.WaitStatus
	// untie is for when all have gone.
	untie func()
}

// find looks a program up as a shell would.
func find(program string) (string, error) {
	path, err := exec.LookPath(program)
	switch {
	case errors.Is(err, exec.ErrDot):
		// The user's own PATH has said so.
		return path, nil
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%q: %w; for a shell's syntax or commands, use: sluice run -- sh -c '...'", program, exec.ErrNotFound)
	case err != nil:
		return "", fmt.Errorf("cannot run %q: %w", program, errors.Unwrap(err))
	}
	return path, nil
}

func statusOfStart(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusCannotExecute
}

// startGroup gives the command this process's descriptors, and with foreground the terminal on its input.
func startGroup(args, environment []string, foreground bool) (*group, error) {
	path, err := find(args[0])
	if err != nil {
		return nil, err
	}
	machine.AdoptOrphans()
	g, started := &group{changes: make(chan syscall.WaitStatus)}, make(chan error)
	go func() {
		// Linux counts the thread that forks as the parent whose death it signals.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		attributes := dieWithParent()
		attributes.Setpgid, attributes.Foreground = true, foreground
		var err error
		g.id, err = syscall.ForkExec(path, args, &syscall.ProcAttr{Env: environment, Files: []uintptr{0, 1, 2}, Sys: attributes})
		if started <- err; err == nil {
			g.await()
		}
	}()
	if err := <-started; errors.Is(err, syscall.ENOEXEC) {
		return nil, fmt.Errorf("cannot run %q: %w; a script needs a first line such as #!/bin/sh", args[0], err)
	} else if errors.Is(err, syscall.ENOENT) {
		return nil, fmt.Errorf("cannot run %q: its interpreter: %w; check its first line, and that it has no Windows line endings", args[0], err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", args[0], err)
	}
	g.untie = tie(g.id)
	return g, nil
}

func (g *group) await() {
	for {
		var status syscall.WaitStatus
		// For a child that nobody else waits for, the only error is an interruption.
		if _, err := syscall.Wait4(g.id, &status, syscall.WUNTRACED, nil); err != nil {
			continue
		}
		if g.changes <- status; !isSuspension(status) {
			return
		}
	}
}

// isSuspension stands for WaitStatus.Stopped, which on macOS leaves out SIGSTOP.
func isSuspension(status syscall.WaitStatus) bool { return !status.Exited() && !status.Signaled() }

// signal has nothing to do about a group that has gone, or whose rest belongs to another user.
func (g *group) signal(s syscall.Signal) { _ = syscall.Kill(-g.id, s) }

// signalStrays is only for the end. Until then they are the business of what started them, such as a shell's jobs.
func (g *group) signalStrays(signals ...syscall.Signal) {
	for _, stray := range machine.DescendantGroups() {
		for _, s := range signals {
			if stray != g.id {
				_ = syscall.Kill(-stray, s)
			}
		}
	}
}

// terminate also wakes those that are suspended, so that they can act on it.
func (g *group) terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT)
	g.signalStrays(syscall.SIGTERM, syscall.SIGCONT)
}

func (g *group) isGone() bool {
	return machine.GroupIsGone(g.id) && len(machine.DescendantGroups()) == 0
}
