package master

import (
	"context"
	"errors"

	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/host"
)

// terms starts a term when there is no reason to stand by, and ends it when there is one.
type terms struct {
	reason  func() error
	changed <-chan struct{}
	start   func(context.Context) (*lifetime, error)
	report  func(ctx context.Context, reason error)

	// current is nil while standing by, and reported is nil while not.
	current  *lifetime
	reported error
}

func (t *terms) run(ctx context.Context) error {
	for {
		var failed <-chan struct{}
		if t.current != nil {
			failed = t.current.stopped
		}
		select {
		case <-t.changed:
			if err := t.adjust(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		case <-failed:
			return t.end()
		case <-ctx.Done():
			return t.end()
		}
	}
}

func (t *terms) adjust(ctx context.Context) (err error) {
	reason := t.reason()
	if reason == nil {
		if t.current == nil {
			t.current, err = t.start(ctx)
		}
		if t.reported != nil && err == nil {
			klog.FromContext(ctx).Info("No longer standing by")
		}
		t.reported = nil
		return err
	}
	err = t.end()
	// Kueue's definitions come one by one, and one report is enough.
	if t.reported == nil || errors.Is(reason, host.ErrPaused) != errors.Is(t.reported, host.ErrPaused) {
		t.report(ctx, reason)
	}
	t.reported = reason
	return err
}

func (t *terms) end() error {
	if t.current == nil {
		return nil
	}
	ending := t.current
	t.current = nil
	ending.end()
	return ending.wait()
}
