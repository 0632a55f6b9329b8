package decision

import (
	"container/heap"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/workload"
)

// endOf is when an admitted Workload's maximum execution time runs out, or zero.
func endOf(w *kueue.Workload) time.Time {
	limit, admitted := w.Spec.MaximumExecutionTimeSeconds, workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue)
	if limit == nil || admitted == nil {
		return time.Time{}
	}
	return admitted.LastTransitionTime.Add(time.Duration(*limit-ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0)) * time.Second)
}

// dueAt is when a Workload ends, or comes back from a back-off. It is zero if it does neither by itself.
func dueAt(e *entry) time.Time {
	if e.hold != nil {
		return endOf(e.object)
	}
	return requeueAt(e.object)
}

// estimate plays a settled fork forward, with the scheduler's own decisions, until a Workload has quota.
func (f *Fork) estimate(w *kueue.Workload) v1alpha1.Estimate {
	var due agenda
	pending := f.entries(func(e *entry) bool { return e.hold != nil || e.queue == nil })
	ended, isUp := 0, f.Timer()
	for f.decided = nil; !f.holds(w); f.decided = nil {
		if isUp() {
			return v1alpha1.Estimate{Message: "It cannot be worked out in time: too much happens before then."}
		}
		// Time stands still until all that has quota has started.
		if started := f.start(pending, &due); !started {
			next, known := f.nextChange(&due)
			if !known {
				return f.impasse(w)
			}
			if next.After(f.now) {
				f.now = next
			}
			ended += f.expire(&due)
		}
		f.settle()
		pending = pending[:0]
		for _, write := range f.decided {
			pending = append(pending, write.entry)
		}
	}
	message := "If nothing new arrives."
	if ended > 0 {
		message = fmt.Sprintf("After %s, if each runs for its maximum time and nothing new arrives.", count(ended, "Workload has ended", "Workloads have ended"))
	}
	return v1alpha1.Estimate{Start: &metav1.Time{Time: f.now}, Message: message}
}

// start has the checks of Workloads pass and their pods become ready, and notes when they are due. It reports
// whether that changed any.
func (f *Fork) start(entries []*entry, due *agenda) (changed bool) {
	for _, e := range entries {
		if r := e.hold; r != nil && (!r.admitted || !r.podsReady && f.state.settings.WaitForPodsReady != nil) {
			w := workload.Edit(e.object)
			w.Status.AdmissionChecks = slices.Clone(w.Status.AdmissionChecks)
			for i := range w.Status.AdmissionChecks {
				w.Status.AdmissionChecks[i].State = kueue.CheckStateReady
			}
			workload.SetReserved(w, f.now)
			workload.SetCondition(w, f.now, metav1.Condition{Type: kueue.WorkloadPodsReady, Status: metav1.ConditionTrue})
			f.store(w)
			changed = true
		}
		if e.object != nil && !dueAt(e).IsZero() {
			heap.Push(due, appointment{dueAt(e), e})
		}
	}
	return changed
}

// nextChange leaves out the samples of consumption and the retries once nothing else is left. They never end.
func (f *Fork) nextChange(due *agenda) (next time.Time, known bool) {
	for len(*due) > 0 && !(*due)[0].stands() {
		heap.Pop(due)
	}
	if next = f.state.NextDue(); len(*due) > 0 && (next.IsZero() || (*due)[0].at.Before(next)) {
		next = (*due)[0].at
	}
	return next, len(*due) > 0 || len(f.state.yielding) > 0
}

// expire ends or requeues those whose time has come, and counts the former.
func (f *Fork) expire(due *agenda) (ended int) {
	for len(*due) > 0 && !(*due)[0].at.After(f.now) {
		switch a := heap.Pop(due).(appointment); {
		case !a.stands():
		case a.entry.hold != nil:
			f.end(a.entry)
			ended++
		default:
			f.store(f.requeued(a.entry.object))
		}
	}
	return ended
}

// impasse says why a Workload still waits when nothing more happens by itself.
func (f *Fork) impasse(w *kueue.Workload) v1alpha1.Estimate {
	e := f.entryOf(w)
	if holders := f.examine(e).holders(); len(holders) > 0 {
		return v1alpha1.Estimate{
			Message:    fmt.Sprintf("It cannot be known: %s no maximum time.", count(len(holders), "Workload in its way declares", "Workloads in its way declare")),
			Undeclared: f.list(objectsOf(holders), nil),
		}
	}
	if blockerOf(e) != nil {
		return v1alpha1.Estimate{Message: "It cannot be known: even with all its quota free, a Workload ahead of it cannot be admitted, and holds up the queue."}
	}
	return v1alpha1.Estimate{Message: "It cannot be known: what it waits for does not end with any Workload."}
}

type appointment struct {
	at    time.Time
	entry *entry
}

// stands is false if the Workload has since gone, or been evicted.
func (a appointment) stands() bool { return a.entry.object != nil && dueAt(a.entry).Equal(a.at) }

// agenda is a heap by time.
type agenda []appointment

func (a *agenda) Len() int      { return len(*a) }
func (a *agenda) Swap(i, j int) { (*a)[i], (*a)[j] = (*a)[j], (*a)[i] }
func (a *agenda) Push(item any) { *a = append(*a, item.(appointment)) }

func (a *agenda) Less(i, j int) bool { return (*a)[i].at.Before((*a)[j].at) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
