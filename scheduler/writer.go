package scheduler

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/internal/decision"
)

const (
	writeTimeout = 30 * time.Second
	eventSource  = "kueue-admission"
)

// writer stores the scheduler's writes in the order of its decisions, without waiting for one to be
// durable before it starts the next.
type writer struct {
	client   client.Client
	recorder *events.Recorder
	failed   func(*decision.Write, decision.Failure)
	outbox   *mailbox[*decision.Write]
	// unfinished counts the writes that were sent and have not returned.
	unfinished atomic.Int64
}

func newWriter(c client.Client, recorder *events.Recorder, failed func(*decision.Write, decision.Failure)) *writer {
	return &writer{client: c, recorder: recorder, failed: failed, outbox: newMailbox[*decision.Write]()}
}

func (w *writer) send(writes []*decision.Write) {
	w.unfinished.Add(int64(len(writes)))
	w.outbox.put(writes...)
}

func (w *writer) backlog() int { return int(w.unfinished.Load()) }

func (w *writer) run(ctx context.Context) {
	var inFlight sync.WaitGroup
	defer inFlight.Wait()
	for {
		select {
		case <-w.outbox.ready:
		case <-ctx.Done():
			return
		}
		for _, write := range w.outbox.take() {
			if ctx.Err() != nil {
				return
			}
			inFlight.Add(1)
			limited, cancel := context.WithTimeout(ctx, writeTimeout)
			w.client.QueueStatusUpdate(limited, write.Workload, func(err error) {
				defer inFlight.Done()
				cancel()
				w.unfinished.Add(-1)
				w.finish(ctx, write, err)
			})
		}
	}
}

func (w *writer) finish(ctx context.Context, write *decision.Write, err error) {
	switch {
	case err == nil:
		w.announce(ctx, write)
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), ctx.Err() != nil:
	default:
		klog.FromContext(ctx).Error(err, "Could not store a Workload's status", "workload", klog.KObj(write.Workload))
		w.failed(write, decision.Failure{Refused: client.IsRefusal(err), Message: err.Error()})
	}
}

func (w *writer) announce(ctx context.Context, write *decision.Write) {
	stored, log := write.Workload, klog.FromContext(ctx)
	reserved := meta.FindStatusCondition(stored.Status.Conditions, kueue.WorkloadQuotaReserved)
	if !write.Admits() {
		log.V(3).Info("Workload waits", "workload", klog.KObj(stored), "why", reserved.Message)
		w.recorder.Record(stored, events.Event{Warning: true, Source: eventSource, Reason: reserved.Reason, Message: reserved.Message})
		return
	}
	queue := stored.Status.Admission.ClusterQueue
	log.V(2).Info("Workload admitted", "workload", klog.KObj(stored), "clusterQueue", queue)
	waited := max(0, time.Since(workload.QueuedAt(stored)))
	w.recorder.Record(stored, events.Event{
		Source: eventSource, Reason: kueue.WorkloadQuotaReserved,
		Message: fmt.Sprintf("%s, wait time since queued was %.0fs", reserved.Message, waited.Seconds()),
	})
	w.recorder.Record(stored, events.Event{
		Source: eventSource, Reason: kueue.WorkloadAdmitted,
		Message: fmt.Sprintf("Admitted by ClusterQueue %s, wait time since reservation was 0s", queue),
	})
}
