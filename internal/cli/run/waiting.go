package run

import (
	"context"
	"fmt"
	"syscall"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
	"sluice.dev/sluice/internal/machine"
)

const (
	// headStart is what running commands get over waiting ones, to be charged again by a server that has lost them.
	headStart     = 3 * time.Second
	sweepInterval = 30 * time.Second
	// quietTime is how long a run that has been given no reason waits without a word.
	quietTime = time.Second
)

var frontKilled = cause{abandoned, "'sluice run' was killed"}

// awaitTurn returns the command's GPUs once it may start, or else how the run has ended.
func (s *supervisor) awaitTurn(ctx context.Context) (*devices, *outcome) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w := &wait{supervisor: s, began: time.Now()}
	last := s.drive(ctx, func(stored *kueue.Workload) step { return w.decide(ctx, stored) }, func(err error) {
		if err != nil && ctx.Err() == nil {
			s.console.show("Waiting for the server: " + err.Error())
		}
	})
	for {
		select {
		case decided := <-last:
			if decided.stop != nil {
				return nil, new(decided.stop.ofWaiting())
			}
			if s.console.clear() || s.detach {
				s.console.note("Starting after %s%s", output.Age(time.Since(w.began)), onGPUs(w.claimed))
			}
			return w.claimed, nil
		case <-s.orphaned:
			return nil, new(frontKilled.ofWaiting())
		case received := <-s.signals:
			if signal := received.(syscall.Signal); ends(signal) {
				end := bySignal(signal, "Withdrawn from the queue")
				end.Withdrawn = true
				return nil, &end
			}
		}
	}
}

func onGPUs(d *devices) string {
	if len(d.indexes) == 0 {
		return ""
	}
	return ", on GPU " + d.String()
}

// wait is one stay in the queue.
type wait struct {
	*supervisor
	began                time.Time
	nextSweep, nextPlace time.Time
	place                int32
	present              []machine.GPU
	claimed              *devices
}

func (w *wait) decide(ctx context.Context, stored *kueue.Workload) step {
	t, now := w.ticket, time.Now()
	s := t.whileWaiting(stored, now)
	if s.stop == nil && now.After(w.nextSweep) {
		// It is a favour to others, which the next run does again.
		_ = t.sweep(ctx, t.seen.server, t.run.Process)
		w.nextSweep = now.Add(sweepInterval)
	}
	switch {
	case s.verb == create && now.Sub(t.seen.at) < headStart:
		w.console.show("The server has lost its Workload; submitting it again")
		return step{}
	case s.start:
		return w.claim(ctx, stored)
	case s.verb == leave && s.stop == nil:
		w.tell(ctx, stored, now)
	}
	return s
}

// claim starts the command if its GPUs are free. They are, unless the quotas on this machine add up to more than it has.
func (w *wait) claim(ctx context.Context, stored *kueue.Workload) step {
	var err error
	if w.gpus > 0 && w.present == nil {
		w.present, err = listGPUs(ctx, int(w.gpus))
	}
	if err == nil {
		w.claimed, err = claimGPUs(w.present, int(w.gpus))
	}
	switch {
	case err != nil:
		return step{stop: &cause{refused, err.Error()}}
	case w.claimed == nil:
		w.console.show("Admitted, and waiting for GPUs that other runs on this machine hold")
		return step{}
	}
	w.ticket.admitted = stored
	return step{start: true}
}

func (w *wait) tell(ctx context.Context, stored *kueue.Workload, now time.Time) {
	why := whyWaiting(stored)
	if why == "" && now.Sub(w.began) < quietTime {
		return
	}
	// Nobody watches a detached run, and each look costs the server the whole line.
	if !w.detach && now.After(w.nextPlace) {
		w.place = w.ticket.place(ctx)
		w.nextPlace = now.Add(time.Second + time.Duration(w.place)*100*time.Millisecond)
	}
	state := "Waiting in queue " + string(stored.Spec.QueueName)
	if w.place > 0 {
		state = fmt.Sprintf("Number %d in queue %s", w.place, stored.Spec.QueueName)
	}
	if why != "" {
		state += ": " + overview.ShortReason(why)
	}
	if ctx.Err() == nil {
		w.console.show(state)
	}
}
