// Package lab runs servers on loopback for tests and benchmarks: Sluice, a real control plane, and Kueue.
package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience is how long a server may take to start on a busy machine.
	patience = 4 * time.Minute
	poll     = 50 * time.Millisecond
)

// Process is a running program whose output goes to a file.
type Process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
	err     error
}

func start(ctx context.Context, dir, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{command: exec.CommandContext(ctx, program, args...), log: log.Name(), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr, p.command.SysProcAttr = log, log, endWithParent()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// await polls until the process is ready. If it exits first, or takes too long, the error has its output.
func (p *Process) await(ctx context.Context, ready func(context.Context) bool) error {
	err := wait.PollUntilContextTimeout(ctx, poll, patience, true, func(ctx context.Context) (bool, error) {
		if p.hasExited() {
			return false, fmt.Errorf("it exited: %w", p.err)
		}
		return ready(ctx), nil
	})
	if err != nil {
		p.Kill()
		return fmt.Errorf("%s is not ready: %w\n%s", p.command.Path, err, p.Output())
	}
	return nil
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID is the process's id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Output is all that it has printed.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Signal sends a signal, waits for the process to exit, and returns how it did.
func (p *Process) Signal(signal os.Signal) error {
	_ = p.command.Process.Signal(signal) // It fails only if the process has exited already.
	return p.Wait()
}

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	_ = p.Signal(os.Kill) // It would only say that it was killed.
}

// Wait waits for the process to exit, and returns how it did.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}
