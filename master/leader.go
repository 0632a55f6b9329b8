package master

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
)

// leader is serving's way to the term of the moment. While there is none, it answers 503.
type leader struct{ latest atomic.Pointer[office] }

var _ queuestatus.Inspector = (*leader)(nil)

// office is what serving knows of a term.
type office struct {
	// alive ends with the term.
	alive     context.Context
	scheduler queuestatus.Inspector
}

// install sends all questions to a scheduler, until alive ends.
func (l *leader) install(alive context.Context, scheduler queuestatus.Inspector) {
	l.latest.Store(&office{alive: alive, scheduler: scheduler})
}

func (l *leader) isPresent() bool { return l.latest.Load().isHeld() }

func (o *office) isHeld() bool { return o != nil && o.alive.Err() == nil }

func (l *leader) Line(ctx context.Context, clusterQueue string) ([]*kueue.Workload, error) {
	return ask(ctx, l, func(ctx context.Context, scheduler queuestatus.Inspector) ([]*kueue.Workload, error) {
		return scheduler.Line(ctx, clusterQueue)
	})
}

func (l *leader) Census(ctx context.Context) (queuestatus.Census, error) {
	return ask(ctx, l, func(ctx context.Context, scheduler queuestatus.Inspector) (queuestatus.Census, error) {
		return scheduler.Census(ctx)
	})
}

func ask[T any](ctx context.Context, l *leader, question func(context.Context, queuestatus.Inspector) (T, error)) (answer T, err error) {
	if o := l.latest.Load(); o.isHeld() {
		// A scheduler that has stopped never answers.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(o.alive, cancel)()
		if answer, err = question(ctx, o.scheduler); err == nil || o.isHeld() {
			return answer, err
		}
	}
	return answer, apierrors.NewServiceUnavailable("the scheduler is not running: Sluice is starting or stopping")
}
