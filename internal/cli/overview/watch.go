package overview

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/connect"
)

const (
	retryInterval = time.Second
	// settling lets the writes that follow from one change arrive.
	settling = 50 * time.Millisecond
	// leastRest and restFactor, times what the last Overview took, bound the load on both sides.
	leastRest  = 250 * time.Millisecond
	restFactor = 4
	// pollInterval is for the changes that no watch tells of, such as those of a member's tenant quotas.
	pollInterval = 5 * time.Second
)

var errWatchEnded = errors.New("a watch has ended")

// Watch publishes an Overview now and after changes, until ctx ends. While there is none to be had, it
// publishes the explained error every second.
//
// It starts afresh whenever a watch ends, and so also follows changes in what the caller may read. An
// informer would hide that the server is away, and wait up to a minute to try again.
func Watch(ctx context.Context, server *connect.Server, options Options, publish func(*Overview, error)) {
	// client-go would log broken streams across the caller's screen.
	wait.NonSlidingUntilWithContext(klog.NewContext(ctx, logr.Discard()), func(ctx context.Context) {
		r, err := read(ctx, server, options)
		if err == nil {
			err = r.watch(ctx, func(view *Overview) { publish(view, nil) })
		}
		if !errors.Is(err, errWatchEnded) && ctx.Err() == nil {
			publish(nil, server.Explain(err))
		}
	}, retryInterval)
}

// watch always returns an error.
func (r *reading) watch(ctx context.Context, publish func(*Overview)) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	// A server on etcd closes a watch that falls behind, and a refresh takes a while.
	const backlog = 4096
	events := make(chan watch.Event, backlog)
	for _, c := range r.listed {
		stream, err := c.request(metav1.ListOptions{Watch: true, ResourceVersion: c.version}).Watch(ctx)
		if err != nil {
			return err
		}
		go func() {
			defer end()
			forward(ctx, stream, events)
		}()
	}

	next, rested, isDue := time.NewTimer(0), time.Now(), true
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return errWatchEnded
		case event := <-events:
			if r.store(event.Object, event.Type != watch.Deleted); !isDue {
				isDue = true
				next.Reset(max(settling, time.Until(rested)))
			}
			continue
		case <-next.C:
		}
		start := time.Now()
		view, err := r.refresh(ctx)
		if ctx.Err() != nil {
			return errWatchEnded
		} else if err != nil {
			return err
		}
		publish(view)
		rested, isDue = time.Now().Add(max(leastRest, restFactor*time.Since(start))), false
		next.Reset(max(pollInterval, time.Until(rested)))
	}
}

// forward reports no error: if its cause lasts, the next reading will.
func forward(ctx context.Context, stream watch.Interface, events chan<- watch.Event) {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		if event.Type == watch.Error {
			return
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return
		}
	}
}
