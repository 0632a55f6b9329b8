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
	"k8s.io/utils/ptr"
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
	record := func(object *kueue.Workload, reason, message string) {
		w.recorder.Record(object, events.Event{Warning: write.Kind == decision.Explanation, Source: eventSource, Reason: reason, Message: message})
	}
	reserved := meta.FindStatusCondition(stored.Status.Conditions, kueue.WorkloadQuotaReserved)
	switch write.Kind {
	case decision.Explanation:
		log.V(3).Info("Workload waits", "workload", klog.KObj(stored), "why", reserved.Message)
		record(stored, reserved.Reason, reserved.Message)
	case decision.Admission:
		queue := stored.Status.Admission.ClusterQueue
		log.V(2).Info("Quota reserved", "workload", klog.KObj(stored), "clusterQueue", queue)
		record(stored, kueue.WorkloadQuotaReserved, fmt.Sprintf("%s, wait time since queued was %.0fs", reserved.Message, workload.Waited(stored, time.Now()).Seconds()))
		if workload.Is(stored, kueue.WorkloadAdmitted) {
			record(stored, kueue.WorkloadAdmitted, fmt.Sprintf("Admitted by ClusterQueue %s, wait time since reservation was 0s", queue))
		}
	case decision.Preemption:
		preempted := meta.FindStatusCondition(stored.Status.Conditions, kueue.WorkloadPreempted)
		log.V(2).Info("Workload preempted", "workload", klog.KObj(stored), "preemptor", klog.KObj(write.Preemptor), "reason", preempted.Reason)
		priorities := fmt.Sprintf("; preemptor effective priority: %[1]d (base: %[1]d, boost: 0); preemptee effective priority: %[2]d (base: %[2]d, boost: 0)",
			ptr.Deref(write.Preemptor.Spec.Priority, 0), ptr.Deref(stored.Spec.Priority, 0))
		record(stored, "EvictedDueTo"+kueue.WorkloadEvictedByPreemption, preempted.Message)
		record(stored, kueue.WorkloadPreempted, preempted.Message+priorities)
		// Whoever reads the preemptor's Events may have no access to the victim's namespace.
		victim := "of another namespace"
		if stored.Namespace == write.Preemptor.Namespace {
			victim = klog.KObj(stored).String()
		}
		record(write.Preemptor, "PreemptedWorkload",
			fmt.Sprintf("Preempted workload %s (UID: %s) in ClusterQueue %s%s", victim, stored.UID, stored.Status.Admission.ClusterQueue, priorities))
	}
}
