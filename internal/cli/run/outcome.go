package run

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// outcome is how a run has ended.
type outcome struct {
	// Status is what `sluice run` exits with, and Signal what it stands for, if any.
	Status int
	Signal syscall.Signal
	// Summary goes on the Workload. It goes to the user too if it is News, which a command's own status is not.
	Summary string
	News    bool
	// Withdrawn says that the Workload is not worth keeping.
	Withdrawn bool
}

func (o outcome) reason() string {
	if o.Status == 0 {
		return kueue.WorkloadFinishedReasonSucceeded
	}
	return kueue.WorkloadFinishedReasonFailed
}

func failure(err error) outcome {
	return outcome{Status: statusFailed, Summary: err.Error(), News: true}
}

func bySignal(signal syscall.Signal, summary string) outcome {
	return outcome{Status: statusSignalled + int(signal), Signal: signal, Summary: summary, News: true}
}

// ofCommand is for a command that has ended by itself, or by a signal that the user sent.
func ofCommand(status syscall.WaitStatus, sent syscall.Signal) outcome {
	if !status.Signaled() {
		return outcome{Status: status.ExitStatus(), Summary: fmt.Sprintf("The command exited with status %d", status.ExitStatus())}
	}
	signal := status.Signal()
	o := bySignal(signal, fmt.Sprintf("The command was ended by %s", unix.SignalName(signal)))
	// A shell would report the others, and cannot tell them from an exit status.
	o.News = signal != sent && signal != syscall.SIGINT && signal != syscall.SIGPIPE
	return o
}

// cause is why a run must stop.
type cause struct {
	kind    causeKind
	message string
}

type causeKind int

const (
	// evicted is the only kind after which a command may run again.
	evicted causeKind = iota
	cancelled
	timedOut
	// refused is for a Workload that Sluice has given up on.
	refused
	// abandoned is for a front that was killed.
	abandoned
)

// ofStopped is for a command that was told to stop. However it took that, it has not succeeded.
func (c cause) ofStopped(status syscall.WaitStatus) outcome {
	own := ofCommand(status, 0)
	o := outcome{Status: own.Status, Summary: c.message + ". " + own.Summary, News: true}
	if c.kind == timedOut {
		o.Status = statusTimedOut
	} else if o.Status == 0 {
		o.Status = statusSignalled + int(syscall.SIGTERM)
	}
	return o
}

// ofWaiting is for a command that does not run at the moment.
func (c cause) ofWaiting() outcome {
	o := outcome{Status: statusSignalled + int(syscall.SIGTERM), Summary: c.message, News: true, Withdrawn: c.kind == abandoned}
	switch c.kind {
	case timedOut:
		o.Status = statusTimedOut
	case refused:
		o.Status = statusFailed
	}
	return o
}
