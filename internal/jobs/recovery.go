package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
)

const (
	// passInterval lets the cache catch up with a pass's writes.
	passInterval  = 10 * time.Millisecond
	retryInterval = time.Second
	// maxPasses is for a Workload that will not take an edit, as when one of the host's webhooks undoes it.
	maxPasses = 100
)

// recover corrects the Workloads from the jobs. Sluice's store may be empty, or an old copy.
func (r *Reconciler) recover(ctx context.Context) error {
	keys, ahead := r.allJobs(), 0
	for _, k := range keys {
		if r.isAhead(k) {
			ahead++
		}
	}
	if ahead > 0 {
		klog.FromContext(ctx).Info("Sluice's data is behind the host; adopting the jobs that run", "jobs", ahead)
		// This comes first, because the adoptions erase the evidence for it, should Sluice crash in between.
		if err := r.settle(ctx, keys, doubting); err != nil {
			return err
		}
	}
	return r.settle(ctx, keys, recovering)
}

func (r *Reconciler) isAhead(k key) bool {
	_, isJob := r.kinds[k.kind]
	return isJob && situationOf(r.cachedFacts(k, recovering)).isAhead()
}

// settle takes steps until the caches call for none. It does not give up on a job that runs uncharged.
func (r *Reconciler) settle(ctx context.Context, keys []key, m mode) error {
	for passes := 0; len(keys) > 0; passes++ {
		waits := make([]time.Duration, len(keys))
		var pass errgroup.Group
		pass.SetLimit(workers)
		for i, k := range keys {
			yielded, yield := context.WithCancel(context.Background())
			pass.Go(func() error {
				p, err := r.step(ctx, k, m, yield)
				if passes < maxPasses || p.adopts || err != nil {
					waits[i] = r.waitAfter(ctx, k, p, err)
				}
				return ctx.Err()
			})
			<-yielded.Done()
		}
		if err := pass.Wait(); err != nil {
			return err
		}
		var unsettled []key
		for i, k := range keys {
			if waits[i] > 0 {
				unsettled = append(unsettled, k)
			}
		}
		keys = unsettled
		time.Sleep(slices.Max(waits))
	}
	return nil
}

// waitAfter is 0 if recovery is done with the job. What is left then is the reconciler's to report.
func (r *Reconciler) waitAfter(ctx context.Context, k key, p plan, err error) time.Duration {
	switch {
	case err == nil && p.adopts && p.obstacle != nil:
		klog.FromContext(ctx).Error(p.obstacle, "Could not adopt a job, which runs uncharged", "job", k)
		return 0
	case err == nil && p.verb == leave && !p.unsettled:
		return 0
	case err == nil || isRace(err):
		return passInterval
	// A job that may be a child was never started by Sluice, so there is nothing to adopt.
	case errors.Is(err, errOwner):
		return 0
	case ctx.Err() != nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), apierrors.IsNotFound(err), !p.adopts && (client.IsRefusal(err) || p.verb == createWorkload):
		return 0
	}
	klog.FromContext(ctx).Error(err, "Could not recover a job; nothing is admitted until that succeeds", "job", k)
	return retryInterval
}
