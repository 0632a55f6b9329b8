package scheduler

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/plugin"
)

const (
	// turnTimeout is how long a question waits for others to be answered.
	turnTimeout = 5 * time.Second
	// searchTimeout is for each estimate and each search for remedies, and answerTimeout for all those of one question.
	searchTimeout = 3 * time.Second
	answerTimeout = 15 * time.Second
	// forkShare keeps the copying, which is all that the loop does for a question, to one part in so many of its time.
	forkShare = 10
)

// advisers bounds the questions in progress. Each has a copy of the state, and can keep a core busy.
type advisers struct {
	turns chan struct{}
	cache *client.Cache
}

func newAdvisers(cache *client.Cache) advisers {
	return advisers{turns: make(chan struct{}, min(4, max(1, runtime.GOMAXPROCS(0)/4))), cache: cache}
}

// Explain implements queuestatus.Adviser.
func (s *Scheduler) Explain(ctx context.Context, w *kueue.Workload, mayList queuestatus.MayList) (v1alpha1.Outlook, error) {
	return advise(ctx, s, mayList, func(f *decision.Fork, inquiry decision.Inquiry) v1alpha1.Outlook {
		outlook := f.Explain(inquiry, w)
		explainProvisioning(s.advisers.cache, w, &outlook)
		placement.Explain(s.advisers.cache, w, &outlook)
		return outlook
	})
}

// Try implements queuestatus.Adviser.
func (s *Scheduler) Try(ctx context.Context, objects []client.Object, mayList queuestatus.MayList) (v1alpha1.TrialStatus, error) {
	var tried []plugin.Object
	for _, object := range objects {
		tried = append(tried, object)
	}
	return advise(ctx, s, mayList, func(f *decision.Fork, inquiry decision.Inquiry) v1alpha1.TrialStatus { return f.Try(inquiry, tried) })
}

// advise answers on the caller's goroutine.
func advise[T any](ctx context.Context, s *Scheduler, mayList queuestatus.MayList, question func(*decision.Fork, decision.Inquiry) T) (answer T, err error) {
	turns := s.advisers.turns
	select {
	case turns <- struct{}{}:
	case <-time.After(turnTimeout):
		return answer, apierrors.NewTooManyRequests("the scheduler is busy with other explanations and trials", 1)
	case <-ctx.Done():
		return answer, ctx.Err()
	}
	var fork *decision.Fork
	var began, rested time.Time
	defer func() { time.AfterFunc(time.Until(rested), func() { <-turns }) }()
	s.call(ctx, func() {
		began = time.Now()
		fork = s.state.Fork(func(call func()) { s.call(ctx, call) })
		rested = began.Add(time.Since(began) * time.Duration(forkShare*cap(turns)))
	})
	if fork == nil {
		return answer, ctx.Err()
	}
	return question(fork, decision.Inquiry{
		Now: began, MayList: mayList, Classes: client.List[*kueue.WorkloadPriorityClass](s.advisers.cache, ""),
		Timer: func() func() bool {
			start := time.Now()
			return func() bool {
				return ctx.Err() != nil || time.Since(start) > searchTimeout || time.Since(began) > answerTimeout
			}
		},
	}), ctx.Err()
}

// call has the loop take a step. When it returns, the step has been taken, or ctx has ended and it never will be.
func (s *Scheduler) call(ctx context.Context, step func()) {
	var isClaimed atomic.Bool
	done := make(chan struct{})
	if ctx.Err() != nil {
		return
	}
	s.inbox.put(func() {
		if !isClaimed.Swap(true) {
			step()
			close(done)
		}
	})
	select {
	case <-done:
	case <-ctx.Done():
		if isClaimed.Swap(true) {
			<-done
		}
	}
}
