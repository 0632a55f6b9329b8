package decision

import (
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// This file plays, on a Fork, the parts of all others: the store, the workload controller and the owners.

func nameOf(w *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: w.Namespace, Name: w.Name}
}

func (f *Fork) entryOf(w *kueue.Workload) *entry { return f.state.workloads[nameOf(w)] }

// entries returns those that match, in an order that does not depend on a map's.
func (f *Fork) entries(matches func(*entry) bool) (found []*entry) {
	for _, e := range f.state.workloads {
		if matches(e) {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, compareEntries)
	return found
}

// begin takes it that the writes in flight succeed.
func (f *Fork) begin(inquiry Inquiry) {
	f.Inquiry, f.now = inquiry, inquiry.Now
	for _, e := range f.entries(func(e *entry) bool { return e.write != nil || isLeaving(e) || e.local != nil && e.queue == nil }) {
		w := e.latest()
		if back := f.requeued(w); e.write != nil || back != w || isLeaving(e) {
			f.store(back)
		}
	}
	f.decide()
}

// isLeaving reports whether a Workload is about to give its quota back, whatever anybody decides.
func isLeaving(e *entry) bool {
	return e.hold != nil && (e.hold.evicted || e.object.DeletionTimestamp != nil || !ptr.Deref(e.object.Spec.Active, true))
}

// holds reports whether a Workload has quota, and keeps it.
func (f *Fork) holds(w *kueue.Workload) bool {
	e := f.entryOf(w)
	return e != nil && e.hold != nil && !isLeaving(e)
}

func (f *Fork) store(w *kueue.Workload) {
	f.state.Put(w)
	if e := f.entryOf(w); e != nil && isLeaving(e) {
		f.leaving = append(f.leaving, e)
	}
}

// decide brings the scheduler to rest while no owner does anything.
func (f *Fork) decide() {
	for writes := f.state.Decide(f.now); len(writes) > 0; writes = f.state.Decide(f.now) {
		for _, write := range writes {
			f.store(write.Workload)
		}
		f.decided = append(f.decided, writes...)
	}
}

// settle also has the owners stop what is evicted, all at once and in no time.
func (f *Fork) settle() {
	for {
		f.decide()
		leaving := f.leaving
		f.leaving = nil
		slices.SortFunc(leaving, compareEntries)
		for _, e := range leaving {
			if isLeaving(e) {
				f.vacate(e)
				f.store(f.released(e.object))
			}
		}
		if n := f.state.nodes; n != nil && n.cluster.Sweep() {
			f.state.hasNews = true
		} else if len(leaving) == 0 {
			return
		}
	}
}

// vacate ends the pods of a Workload that holds quota.
func (f *Fork) vacate(e *entry) {
	if n := f.state.nodes; n != nil && n.lodgers != nil {
		for _, key := range gangsOf(e) {
			n.cluster.Vacate(key)
		}
		f.state.hasNews = true
	}
	if f.tenants != nil {
		f.tenants.End(e.object)
	}
}

// released leaves out the pause that follows some evictions. Their causes keep the Workload waiting for as long.
func (f *Fork) released(w *kueue.Workload) *kueue.Workload {
	w = workload.Edit(w)
	w.Status.Admission = nil
	workload.SetCondition(w, f.now, metav1.Condition{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending"})
	meta.RemoveStatusCondition(&w.Status.Conditions, kueue.WorkloadPodsReady)
	workload.SyncAdmitted(w, f.now)
	return w
}

// end has a Workload gone, and its pods with it.
func (f *Fork) end(e *entry) {
	if e.hold != nil {
		f.vacate(e)
	}
	f.state.Delete(e.object)
}

func requeueAt(w *kueue.Workload) time.Time {
	return ptr.Deref(ptr.Deref(w.Status.RequeueState, kueue.RequeueState{}).RequeueAt, metav1.Time{}).Time
}

// requeued lifts the pause of a waiting Workload if the workload controller would, or if a stopped queue keeps it
// waiting anyway. Otherwise it returns w.
func (f *Fork) requeued(w *kueue.Workload) *kueue.Workload {
	pause, at := workload.ConditionIf(w, kueue.WorkloadRequeued, metav1.ConditionFalse), requeueAt(w)
	ends := pause != nil && (strings.HasPrefix(pause.Reason, kueue.WorkloadDeactivated) || slices.Contains([]string{
		kueue.WorkloadEvictedByPodsReadyTimeout, kueue.WorkloadEvictedByAdmissionCheck,
		kueue.WorkloadEvictedByLocalQueueStopped, kueue.WorkloadEvictedByClusterQueueStopped,
	}, pause.Reason))
	if !wantsQuota(w) || at.After(f.now) || !ends && at.IsZero() {
		return w
	}
	w = workload.Edit(w)
	if w.Status.RequeueState = nil; ends {
		meta.RemoveStatusCondition(&w.Status.Conditions, kueue.WorkloadRequeued)
	}
	return w
}

// drain evicts what a queue that has been stopped does not keep: all if it drains, and else what has not started.
func (f *Fork) drain() (evicted []*kueue.Workload) {
	for _, q := range slices.SortedFunc(maps.Values(f.state.clusterQueues), compareQueues) {
		for _, e := range slices.SortedFunc(maps.Keys(q.holders), compareEntries) {
			stops := func(policy *kueue.StopPolicy) bool {
				return isStopped(policy) && (*policy == kueue.HoldAndDrain || !e.hold.admitted)
			}
			var eviction workload.Eviction
			switch local := e.hold.local.object; {
			case isLeaving(e):
				continue
			case local != nil && stops(local.Spec.StopPolicy):
				eviction = workload.Eviction{Reason: kueue.WorkloadEvictedByLocalQueueStopped}
			case q.object != nil && stops(q.object.Spec.StopPolicy):
				eviction = workload.Eviction{Reason: kueue.WorkloadEvictedByClusterQueueStopped}
			default:
				continue
			}
			w := workload.Edit(e.object)
			workload.Evict(w, f.now, eviction)
			f.store(w)
			evicted = append(evicted, w)
		}
	}
	return evicted
}
