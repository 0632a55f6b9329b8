package master

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/klog/v2"
)

// runFunc works until its context ends. To return before that is to fail.
type runFunc func(context.Context) error

// part is one step of a start. It returns nil if it leaves nothing running.
type part struct {
	name  string
	start func(context.Context) (runFunc, error)
}

// lifetime is parts that live and die together.
type lifetime struct {
	// alive ends when the parts are to stop. Each has a context of its own, so that they can stop in turn.
	alive   context.Context
	end     context.CancelFunc
	running []runningPart

	stopped chan struct{}
	err     error
}

type runningPart struct {
	name   string
	stop   context.CancelFunc
	result chan error
}

func newLifetime(ctx context.Context) *lifetime {
	l := &lifetime{stopped: make(chan struct{})}
	l.alive, l.end = context.WithCancel(ctx)
	return l
}

func (l *lifetime) start(parts ...part) error {
	for _, p := range parts {
		run, err := p.start(l.alive)
		if err != nil {
			l.end()
			return errors.Join(fmt.Errorf("starting %s: %w", p.name, err), l.stopAll())
		}
		klog.FromContext(l.alive).V(1).Info("Started", "part", p.name)
		if run != nil {
			l.launch(p.name, run)
		}
	}
	go func() {
		<-l.alive.Done()
		l.err = l.stopAll()
		close(l.stopped)
	}()
	return nil
}

func (l *lifetime) launch(name string, run runFunc) {
	ctx, stop := context.WithCancel(context.WithoutCancel(l.alive))
	result := make(chan error, 1)
	l.running = append(l.running, runningPart{name: name, stop: stop, result: result})
	go func() {
		defer l.end()
		err := run(ctx)
		if err == nil && ctx.Err() == nil {
			err = errors.New("it stopped by itself")
		}
		result <- err
	}()
}

func (l *lifetime) stopAll() error {
	var errs []error
	for _, p := range slices.Backward(l.running) {
		p.stop()
		if err := <-p.result; err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", p.name, err))
		}
		klog.FromContext(l.alive).V(1).Info("Stopped", "part", p.name)
	}
	return errors.Join(errs...)
}

func (l *lifetime) wait() error {
	<-l.stopped
	return l.err
}

// run makes a started lifetime one part of another.
func (l *lifetime) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.end)()
	return l.wait()
}
