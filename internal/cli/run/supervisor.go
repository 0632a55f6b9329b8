package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/machine"
)

const (
	// lingerTime is how long a supervisor waits to report the end to a server that is away.
	lingerTime = time.Hour
	// maxCommandLength bounds what the Workload says of the command.
	maxCommandLength = 1024
)

// supervisor is the process that keeps the Workload and is the command's parent.
type supervisor struct {
	*options
	args       []string
	foreground int
	ticket     *ticket
	console    *console
	front      link[order, report]

	// signals has those that the user has sent, by way of the front or not.
	signals chan os.Signal
	// orphaned is closed when the front of a run that is not detached has died.
	orphaned chan struct{}
	// driven is closed when the last phase has let go of the ticket.
	driven chan struct{}
}

func supervise(ctx context.Context, o *options, args []string, dial *dialer) error {
	s := &supervisor{options: o, args: args, orphaned: make(chan struct{}), front: newLink[order, report](o.link)}
	s.signals = notify(syscall.SIGUSR1, syscall.SIGUSR2)
	// A handler, unlike ignoring, is not inherited. This one is for a standard error that nobody reads any more.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signal.Ignore(syscall.SIGTTOU)
	plan := (<-s.front.received).Plan
	if plan == nil {
		return fmt.Errorf("--%s is for 'sluice run' itself", supervisorFlag)
	}
	go s.takeOrders()

	plan.Run.Process, plan.Run.Command = machine.Self(), quote(args)
	dial.isUnattended = true
	s.ticket = &ticket{dial: dial, record: record{template: plan.Workload, run: plan.Run}}
	s.foreground, s.console = plan.Foreground, &console{name: plan.Workload.Name, foreground: plan.Foreground}

	var end outcome
	patience := lingerTime
	if err := s.ticket.submit(ctx); err != nil {
		end, patience = failure(err), reportTime/2
		// Only an answer of the server's proves that nothing was stored.
		if _, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer && !apierrors.IsTimeout(err) {
			s.front.send(report{Outcome: &end})
			return nil
		}
		end.Withdrawn = true
	} else {
		s.front.send(report{Submitted: true})
		end = s.run(ctx)
		if s.console.clear(); s.detach {
			s.console.note("%s", end.Summary)
		}
	}
	letGoOfFiles()
	s.front.send(report{Outcome: &end})
	return s.settle(ctx, end, patience)
}

func quote(args []string) string {
	command := shellescape.QuoteCommand(args)
	if len(command) > maxCommandLength {
		command = command[:maxCommandLength] + " ..."
	}
	// What JSON would alter could never be read back equal.
	return strings.ToValidUTF8(command, "\uFFFD")
}

func (s *supervisor) takeOrders() {
	for o := range s.front.received {
		s.signals <- o.Signal
	}
	if !s.detach {
		close(s.orphaned)
	}
}

// letGoOfFiles lets the rest of a pipeline end while the supervisor lingers.
func letGoOfFiles() {
	if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
		defer null.Close()
		for descriptor := range 3 {
			_ = unix.Dup2(int(null.Fd()), descriptor) // At worst the pipeline waits.
		}
	}
}

// run waits and runs, as often as it has to.
func (s *supervisor) run(ctx context.Context) outcome {
	for hasRun := false; ; hasRun = true {
		gpus, end := s.awaitTurn(ctx)
		if end != nil {
			// The record of an earlier start is worth keeping.
			end.Withdrawn = end.Withdrawn && !hasRun
			return *end
		}
		result, again := s.execute(ctx, gpus)
		if gpus.release(); !again {
			return result
		}
		s.console.note("%s; waiting to run it again", result.Summary)
	}
}

// drive runs a phase of the ticket in the background, so that a slow server holds up no signal. The ticket is
// the phase's until its step has been received or, after ctx has ended, join has returned.
func (s *supervisor) drive(ctx context.Context, rule func(*kueue.Workload) step, trouble func(error)) <-chan step {
	s.join()
	last, driven := make(chan step, 1), make(chan struct{})
	s.driven = driven
	go func() {
		defer close(driven)
		last <- s.ticket.drive(ctx, rule, trouble)
	}()
	return last
}

func (s *supervisor) join() {
	if s.driven != nil {
		<-s.driven
	}
}

// settle gives up early if the supervisor itself is told to end, and the server has had a moment.
func (s *supervisor) settle(ctx context.Context, end outcome, patience time.Duration) error {
	s.join()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	go func() {
		for received := range s.signals {
			if received == syscall.SIGTERM {
				time.AfterFunc(reportTime, cancel)
			}
		}
	}()
	return s.ticket.settle(ctx, end)
}
