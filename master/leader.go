package master

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/replica"
	"sluice.dev/sluice/internal/tenant"
)

// leader is serving's way to the term of the moment. While there is none, it answers 503.
type leader struct {
	latest atomic.Pointer[office]
	// starting has only the quotas, which answer from before the rest of their term.
	starting atomic.Pointer[office]
	// isElected says that another replica may be about to take over.
	isElected bool
}

var (
	_ queuestatus.Inspector = (*leader)(nil)
	_ tenant.Enforcer       = (*leader)(nil)
)

// office is what serving knows of a term.
type office struct {
	// alive ends with the term.
	alive     context.Context
	scheduler queuestatus.Inspector
	quotas    tenant.Enforcer
}

// install sends questions to a term's scheduler, until alive ends.
func (l *leader) install(alive context.Context, scheduler queuestatus.Inspector) {
	l.latest.Store(&office{alive: alive, scheduler: scheduler})
}

// installQuotas does the same for its ledger. That must answer before the jobs are recovered, which creates Workloads.
func (l *leader) installQuotas(alive context.Context, quotas tenant.Enforcer) {
	l.starting.Store(&office{alive: alive, quotas: quotas})
}

func (l *leader) isPresent() bool { return l.latest.Load().isHeld() }

func (o *office) isHeld() bool { return o != nil && o.alive.Err() == nil }

func (l *leader) Line(ctx context.Context, clusterQueue string) ([]*kueue.Workload, error) {
	return ask(ctx, l, func(ctx context.Context, o *office) ([]*kueue.Workload, error) {
		return o.scheduler.Line(ctx, clusterQueue)
	})
}

func (l *leader) Census(ctx context.Context) (queuestatus.Census, error) {
	return ask(ctx, l, func(ctx context.Context, o *office) (queuestatus.Census, error) {
		return o.scheduler.Census(ctx)
	})
}

func (l *leader) Review(ctx context.Context, request tenant.Request) error {
	_, err := askOffice(ctx, l, l.starting.Load(), func(ctx context.Context, o *office) (struct{}, error) {
		return struct{}{}, o.quotas.Review(ctx, request)
	})
	return err
}

func (l *leader) Warnings(ctx context.Context, hard corev1.ResourceList) ([]string, error) {
	return askOffice(ctx, l, l.starting.Load(), func(ctx context.Context, o *office) ([]string, error) {
		return o.quotas.Warnings(ctx, hard)
	})
}

func ask[T any](ctx context.Context, l *leader, question func(context.Context, *office) (T, error)) (T, error) {
	return askOffice(ctx, l, l.latest.Load(), question)
}

func askOffice[T any](ctx context.Context, l *leader, o *office, question func(context.Context, *office) (T, error)) (answer T, err error) {
	if o.isHeld() {
		// A scheduler that has stopped never answers.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(o.alive, cancel)()
		if answer, err = question(ctx, o); err == nil || o.isHeld() {
			return answer, err
		}
	}
	if l.isElected {
		return answer, replica.NoLeader("no replica is deciding at the moment: one is taking over, or Sluice is standing by")
	}
	return answer, apierrors.NewServiceUnavailable("the scheduler is not running: Sluice is starting or stopping")
}
