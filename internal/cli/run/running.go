package run

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/machine"
)

const (
	// drainTime lets what a command leaves behind, such as a `tee`, end by itself.
	drainTime = time.Second
	// clockSlack is by how much the server, which counts from the admission and not from the start, may call time too early.
	clockSlack = 2 * time.Second
)

// execution is one start of the command, until its whole group has gone.
type execution struct {
	*supervisor
	group *group
	// status is nil while the command itself runs.
	status *syscall.WaitStatus
	// cause is nil unless it has been told to stop.
	cause *cause
	// sent is the last signal with which the user asked it to end.
	sent        syscall.Signal
	isSuspended bool
	isKilled    bool
	// deadline is zero if there is none.
	deadline time.Time

	// Each of these is nil until it is due.
	timeUp, drained, slow, graceOver, look <-chan time.Time
}

// execute returns how the command ended, and whether it is to wait and run again.
func (s *supervisor) execute(ctx context.Context, gpus *devices) (_ outcome, again bool) {
	t, e := s.ticket, &execution{supervisor: s}
	// Without this a wiped server is a little quicker to admit others, and the command is charged again all the same.
	if presence, _ := t.run.Announce(t.serverPort()); presence != nil {
		defer presence.Close()
	}
	if err := e.start(gpus); err != nil {
		s.front.send(report{Gone: new(gone)})
		return outcome{Status: statusOfStart(err), Summary: err.Error(), News: true}, false
	}
	defer e.group.untie()
	t.run.Group, t.run.GPUs = e.group.id, gpus.String()
	if left, isLimited := timeLeft(t.admitted); isLimited {
		e.deadline, e.timeUp = time.Now().Add(left), time.After(left)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.follow(s.drive(ctx, func(w *kueue.Workload) step { return t.whileRunning(w, time.Now()) }, s.troubleWhileRunning(ctx)))
	s.front.send(report{Gone: &gone{Killed: e.status.Signaled()}})
	if e.cause == nil {
		return ofCommand(*e.status, e.sent), false
	}
	return e.cause.ofStopped(*e.status), s.requeue && e.cause.kind == evicted && e.sent == 0
}

func (e *execution) start(gpus *devices) (err error) {
	environment := append(os.Environ(), append(gpus.environment(), "SLUICE_WORKLOAD="+e.ticket.template.Name)...)
	started := &start{HasTerminal: e.foreground != 0 && foregroundOf(os.Stdin) == e.foreground}
	// The command must not inherit that this is ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	// Environ lets the last of each name stand.
	e.group, err = startGroup(e.args, (&exec.Cmd{Env: environment}).Environ(), started.HasTerminal)
	if signal.Ignore(syscall.SIGTTOU); err == nil {
		started.Group = e.group.id
	}
	e.front.send(report{Started: started})
	return err
}

// troubleWhileRunning speaks twice for each outage, since its words fall among the command's own.
func (s *supervisor) troubleWhileRunning(ctx context.Context) func(error) {
	var isTroubled bool
	return func(err error) {
		if isTroubled == (err != nil) || ctx.Err() != nil {
			return
		}
		if isTroubled = err != nil; isTroubled {
			s.console.note("The command runs on, out of step with the server: %v", err)
		} else {
			s.console.note("In step with the server again")
		}
	}
}

// follow returns when the group has gone.
func (e *execution) follow(verdict <-chan step) {
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	defer signal.Stop(childEnded)
	for orphaned := e.orphaned; e.status == nil || !e.group.isGone(); {
		select {
		case status := <-e.group.changes:
			e.onChange(status)
		case received := <-e.signals:
			e.passOn(received.(syscall.Signal))
		case s := <-verdict:
			e.obey(*s.stop)
		case <-orphaned:
			orphaned = nil
			e.stop(frontKilled)
		case <-e.timeUp:
			e.stop(cause{timedOut, outOfTime})
		case <-e.drained:
			e.terminate()
		case <-e.slow:
			e.console.note("%s. The command has had SIGTERM, and has %s in all to end", e.cause.message, e.grace)
		case <-e.graceOver:
			e.isKilled = true
			e.group.signal(syscall.SIGKILL)
		case <-childEnded:
			machine.CollectOrphans(e.group.id)
		case <-e.look:
		}
		// Strays cannot be signalled all at once, so one may have started another meanwhile.
		if e.isKilled {
			e.group.signalStrays(syscall.SIGKILL)
		}
	}
}

func (e *execution) onChange(status syscall.WaitStatus) {
	if !isSuspension(status) {
		e.status, e.drained, e.look = &status, time.After(drainTime), time.Tick(lookInterval)
	} else if !e.isSuspended {
		e.front.send(report{Stopped: syscall.Signal(status >> 8 & 0xff)})
	}
}

func (e *execution) passOn(s syscall.Signal) {
	switch {
	case s == syscall.SIGTSTP, s == syscall.SIGCONT:
		e.isSuspended = s == syscall.SIGTSTP
	case ends(s):
		e.sent = s
	}
	e.group.signal(s)
}

// obey leaves a limit that is about to be reached to the supervisor's own clock.
func (e *execution) obey(c cause) {
	if c.kind != timedOut || e.deadline.IsZero() || time.Until(e.deadline) > clockSlack {
		e.stop(c)
	}
}

// stop does not change the outcome of a command that has ended by itself.
func (e *execution) stop(c cause) {
	if e.cause == nil && e.status == nil {
		e.cause, e.slow = &c, time.After(quietTime)
	}
	e.terminate()
}

func (e *execution) terminate() {
	if e.graceOver == nil {
		e.group.terminate()
		e.graceOver = time.After(e.grace)
	}
}
