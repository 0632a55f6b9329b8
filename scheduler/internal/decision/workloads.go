package decision

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// entry is a Workload that either waits, and has local set, or holds quota, and has hold set.
type entry struct {
	// The heaps of a line use these four, which are together so that they share a line of the CPU's cache.
	priority int32
	// sticky puts it first in line, because it has evicted others.
	sticky bool
	// queuedAt is its arrival, or the eviction that sent it to the back.
	queuedAt time.Time
	index    int

	// object is as last stored.
	object *kueue.Workload
	hold   *reservation
	// lodging is the room on nodes that it holds. It is nil while no flavor uses node fit.
	lodging *lodging
	// write is in flight against object's resource version. Only a newer version settles it.
	write *Write
	// failures counts failed writes in a row, for the back-off.
	failures int

	local  *localQueue
	demand *demand
	// queue is the one in whose line it stands. It is nil while something keeps the Workload out.
	queue *clusterQueue
	crowd *crowd
	// setAside keeps it out of line after its admission was refused or a plugin failed, so that it cannot block the others.
	// After a refused eviction, it keeps it from being a victim.
	setAside *reason
	// penalized says that its LocalQueue has paid for an admission that is not stored yet.
	penalized bool

	// doomed says that a preemptor waits for the write in flight, in order to evict it.
	doomed bool
	// preemptor has a claim against it until claimEnds, and has it among its victims.
	preemptor *entry
	claimEnds time.Time
	victims   sets.Set[*entry]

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
	if e.write != nil && (w == nil || w.Status.Admission == nil) {
		unreserve(e.write.judges, e.write.Workload)
	}
	s.endWrite(e)
	e.object = w
	waits := w != nil && wantsQuota(w)
	s.followClaims(e, old, waits)
	if waits && e.local != nil && s.sameStanding(old, w) {
		s.reexplain(e)
		return
	}

	// The heaps compare entries by their objects, so this one leaves as what it was.
	e.object = old
	before, priority := e.home(), e.priority
	s.stopWaiting(e)
	e.object, e.setAside, e.failures = w, nil, 0
	if w != nil {
		e.priority, e.queuedAt = ptr.Deref(w.Spec.Priority, 0), s.queuedAt(w)
	}
	if waits {
		s.startWaiting(e)
	}
	s.setHold(e, w)
	e.penalized = e.penalized && waits

	switch s.workloads[name] = e; {
	case !waits && e.hold == nil:
		delete(s.workloads, name)
		s.forgive(e)
		s.noteInput(before, wakeLater)
	case old == nil:
		s.noteInput(e.home(), wakeNone)
	case e.priority != priority, waits && workload.HoldsQuota(old) && !workload.Is(old, kueue.WorkloadPreempted):
		s.noteInput(e.home(), wakeLater)
	}
}

// home is the ClusterQueue that it holds quota in or waits for, if there is one.
func (e *entry) home() *clusterQueue {
	switch {
	case e.hold != nil:
		return e.hold.cluster
	case e.local != nil:
		return e.local.cluster
	default:
		return nil
	}
}

// noteInput is for a change that no preemption caused, and that bears on who may preempt whom.
func (s *State) noteInput(q *clusterQueue, w wake) {
	if q == nil || q.tree == nil || !q.tree.preempts {
		return
	}
	for _, count := range q.tree.evictions {
		if count >= maxEvictions {
			w = wakeLater
		}
	}
	clear(q.tree.evictions)
	s.stir(q, w)
}

// sameStanding reports whether two versions of a waiting Workload have the same demand and place in line.
func (s *State) sameStanding(a, b *kueue.Workload) bool {
	return sameSpec(a, b) && slices.Equal(a.Status.ReclaimablePods, b.Status.ReclaimablePods) &&
		pauseOf(a).sameCause(pauseOf(b)) && s.requeuedAt(a).Equal(s.requeuedAt(b))
}

func (s *State) queuedAt(w *kueue.Workload) time.Time {
	if at := s.requeuedAt(w); !at.IsZero() {
		return at
	}
	return workload.QueuedAt(w)
}

// requeuedAt is the time of an eviction that costs the Workload its place, or zero.
func (s *State) requeuedAt(w *kueue.Workload) time.Time {
	evicted := workload.EvictedBy(w, kueue.WorkloadEvictedByAdmissionCheck)
	if ready := s.settings.WaitForPodsReady; evicted == nil && (ready == nil || *ready.RequeuingStrategy.Timestamp == kueueconfig.EvictionTimestamp) {
		evicted = workload.EvictedBy(w, kueue.WorkloadEvictedByPodsReadyTimeout)
	}
	if evicted == nil {
		return time.Time{}
	}
	return evicted.LastTransitionTime.Time
}

func checksAgainst(w *kueue.Workload) []kueue.AdmissionCheckReference {
	return append(workload.ChecksIn(w, kueue.CheckStateRetry), workload.ChecksIn(w, kueue.CheckStateRejected)...)
}

// pauseOf returns what in its own status keeps a Workload out of line, or nil. The workload controller ends a pause.
func pauseOf(w *kueue.Workload) *reason {
	requeued := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadRequeued)
	switch failed := checksAgainst(w); {
	case failed != nil:
		return &reason{cause: failedChecks, subject: join(failed)}
	case w.Status.RequeueState != nil && w.Status.RequeueState.RequeueAt != nil:
		return &reason{cause: backingOff, subject: w.Status.RequeueState.RequeueAt.UTC().Format(time.RFC3339)}
	case requeued != nil && requeued.Status == metav1.ConditionFalse:
		return &reason{cause: notRequeued, subject: requeued.Reason}
	default:
		return nil
	}
}

func (s *State) startWaiting(e *entry) {
	e.demand, e.local = s.demandOf(e.object), s.localQueue(localQueueOf(e.object))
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
	case isStopped(local.object.Spec.StopPolicy), local.object.DeletionTimestamp != nil:
		return &reason{cause: localQueueStopped, subject: local.name.Name}
	case cluster.object == nil:
		return &reason{cause: noClusterQueue, subject: string(cluster.name)}
	case !cluster.isActive():
		return &reason{cause: clusterQueueInactive, subject: string(cluster.name)}
	case !known || !cluster.selector.Matches(labels):
		return &reason{cause: namespaceNotSelected}
	}
	return cmp.Or(s.unmetTopology(e), pauseOf(e.object), e.setAside)
}

func (s *State) moveTo(e *entry, q *clusterQueue) {
	if e.queue != nil {
		e.queue.line.remove(e)
		s.stir(e.queue, wakeNone)
	}
	if e.queue = q; q != nil {
		q.line.add(e)
		s.stir(q, wakeNone)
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
