package decision

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// entry is a Workload that either waits, and has local set, or holds quota, and has hold set.
type entry struct {
	// object is as last stored.
	object *kueue.Workload
	hold   *reservation
	// write is in flight against object's resource version. Only a newer version settles it.
	write *Write
	// failures counts failed writes in a row, for the back-off.
	failures int

	local    *localQueue
	demand   *demand
	priority int32
	queuedAt time.Time
	// queue is the one in whose line it stands. It is nil while something keeps the Workload out.
	queue *clusterQueue
	crowd *crowd
	index int
	// setAside keeps it out of line after its admission was refused, so that it cannot block the others.
	setAside *reason

	// reason is nil until it has been tried. unexplained says that it is in State.unexplained.
	reason      *reason
	unexplained bool
}

func wantsQuota(w *kueue.Workload) bool {
	reserved := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved)
	onHold := reserved != nil && reserved.Status == metav1.ConditionFalse && reserved.Reason == kueue.WorkloadOnHold
	return w.Status.Admission == nil && w.DeletionTimestamp == nil && ptr.Deref(w.Spec.Active, true) && !onHold &&
		!workload.Is(w, kueue.WorkloadFinished) && !workload.Is(w, kueue.WorkloadWaitingForReplacementPods)
}

func localQueueOf(w *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: w.Namespace, Name: string(w.Spec.QueueName)}
}

// setWorkload takes the stored object as the truth. That also settles a write in flight, whatever
// became of it: either this version is its result, or its compare-and-swap can no longer succeed.
func (s *State) setWorkload(name types.NamespacedName, w *kueue.Workload) {
	e := s.workloads[name]
	if e == nil {
		e = new(entry)
	}
	old := e.object
	if e.write != nil && e.queue != nil {
		s.stir(e.queue, false)
	}
	e.object, e.write = w, nil
	waits := w != nil && wantsQuota(w)
	if waits && e.local != nil && sameSpec(old, w) && slices.Equal(old.Status.ReclaimablePods, w.Status.ReclaimablePods) {
		s.reexplain(e)
		return
	}

	// The heaps compare entries by their objects, so this one leaves as what it was.
	e.object = old
	s.stopWaiting(e)
	e.object, e.setAside, e.failures = w, nil, 0
	var hold *reservation
	if w != nil && workload.HoldsQuota(w) {
		hold = reservationOf(w)
	}
	s.setHold(e, hold)
	if waits {
		s.startWaiting(e)
	}
	if s.workloads[name] = e; !waits && hold == nil {
		delete(s.workloads, name)
	}
}

func (s *State) startWaiting(e *entry) {
	w := e.object
	e.demand, e.priority, e.queuedAt = demandOf(w), ptr.Deref(w.Spec.Priority, 0), workload.QueuedAt(w)
	e.local = s.localQueue(localQueueOf(w))
	e.local.waiting.Insert(e)
	s.place(e)
	s.touchLocalQueue(e.local)
}

func (s *State) stopWaiting(e *entry) {
	if e.local == nil {
		return
	}
	s.moveTo(e, nil)
	e.local.waiting.Delete(e)
	s.touchLocalQueue(e.local)
	e.local, e.demand, e.reason = nil, nil, nil
}

func (s *State) placeAll(q *localQueue) {
	for _, e := range slices.SortedFunc(maps.Keys(q.waiting), compareEntries) {
		s.place(e)
	}
	s.touchLocalQueue(q)
}

// place puts a waiting Workload in its ClusterQueue's line, or takes it out and notes why.
func (s *State) place(e *entry) {
	if barrier := s.barrier(e); barrier != nil {
		s.moveTo(e, nil)
		s.setReason(e, barrier)
	} else if e.queue != e.local.cluster {
		s.moveTo(e, e.local.cluster)
		e.reason = nil
	}
}

func (s *State) barrier(e *entry) *reason {
	local, cluster := e.local, e.local.cluster
	labels, known := s.namespaces[local.name.Namespace]
	switch {
	case local.object == nil:
		return &reason{cause: noLocalQueue, subject: local.name.Name}
	case isStopped(local.object.Spec.StopPolicy):
		return &reason{cause: localQueueStopped, subject: local.name.Name}
	case cluster.object == nil:
		return &reason{cause: noClusterQueue, subject: string(cluster.name)}
	case !cluster.isActive():
		return &reason{cause: clusterQueueInactive, subject: string(cluster.name)}
	case !known || !cluster.selector.Matches(labels):
		return &reason{cause: namespaceNotSelected}
	}
	return e.setAside
}

func (s *State) moveTo(e *entry, q *clusterQueue) {
	if e.queue != nil {
		e.queue.line.remove(e)
		s.stir(e.queue, false)
	}
	if e.queue = q; q != nil {
		q.line.add(e)
		s.stir(q, false)
	}
}

func (s *State) setReason(e *entry, r *reason) {
	changed := !r.sameCause(e.reason)
	if e.reason = r; changed {
		s.reexplain(e)
	}
}

// reexplain has the Workload's stored condition compared with its reason.
func (s *State) reexplain(e *entry) {
	if e.reason != nil && !e.unexplained {
		e.unexplained = true
		s.unexplained = append(s.unexplained, e)
	}
}
