package decision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/workload"
)

// reservation is quota that one Workload holds. It does not change once made.
type reservation struct {
	cluster *clusterQueue
	local   *localQueue
	usage   usage
	// since has whole seconds, as it is stored, so that a restart changes no order.
	since                        time.Time
	admitted, evicted, podsReady bool
}

func (s *State) newReservation(w *kueue.Workload, held usage) *reservation {
	r := &reservation{
		cluster: s.clusterQueue(w.Status.Admission.ClusterQueue), local: s.localQueue(localQueueOf(w)), usage: held,
		admitted: workload.Is(w, kueue.WorkloadAdmitted), podsReady: workload.Is(w, kueue.WorkloadPodsReady),
		// One with a check against it is about to be evicted, and a preemption would erase the check's answer.
		evicted: workload.Is(w, kueue.WorkloadEvicted) || checksAgainst(w) != nil,
	}
	if reserved := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved); reserved != nil {
		r.since = reserved.LastTransitionTime.Truncate(time.Second)
	}
	return r
}

// usageOf trusts the admission, not the spec, so that it also charges those that others wrote.
func usageOf(w *kueue.Workload) usage {
	held := usage{}
	for _, assignment := range w.Status.Admission.PodSetAssignments {
		var assigned, remaining int32
		if set := workload.PodSet(w, assignment.Name); set != nil {
			assigned, remaining = ptr.Deref(assignment.Count, set.Count), workload.RemainingPods(w, set)
		}
		for name, flavor := range assignment.Flavors {
			units, _ := amount.Units(name, assignment.ResourceUsage[name])
			size := amount.Of(units)
			if remaining < assigned {
				size = amount.Product(units/int64(assigned), remaining)
			}
			at := slot{flavor, name}
			held[at] = held[at].Plus(size)
		}
	}
	return held
}

// covers reports whether r holds all that another reservation held.
func (r *reservation) covers(other *reservation) bool {
	if r == nil || r.cluster != other.cluster {
		return false
	}
	for at, size := range other.usage {
		if size.Exceeds(r.usage[at]) {
			return false
		}
	}
	return true
}

func (r *reservation) holdsAny(slots []slot) bool {
	return slices.ContainsFunc(slots, func(at slot) bool {
		_, holds := r.usage[at]
		return holds
	})
}

// tally sums up the reservations of a queue. The admitted ones are counted a second time, by themselves.
type tally struct {
	reserving, admitted int
	reserved, used      usage
}

func newTally() tally { return tally{reserved: usage{}, used: usage{}} }

func (t *tally) add(r *reservation, sign int) {
	t.reserving += sign
	t.reserved.add(r.usage, sign)
	if r.admitted {
		t.admitted += sign
		t.used.add(r.usage, sign)
	}
}

// setHold makes a Workload hold what a version of it says, or nothing for nil.
func (s *State) setHold(e *entry, w *kueue.Workload) {
	var hold *reservation
	if w != nil && workload.HoldsQuota(w) {
		hold = s.newReservation(w, usageOf(w))
	}
	s.replaceHold(e, w, hold)
}

func (s *State) replaceHold(e *entry, w *kueue.Workload, hold *reservation) {
	old := e.hold
	if e.hold = hold; old != nil {
		old.cluster.holders.Delete(e)
	}
	// The new comes first, so that a queue without an object is not forgotten in between.
	if hold != nil {
		e.hold.cluster.holders.Insert(e)
		s.charge(e.hold, +1)
	}
	if s.nodes.follow(e, w); old == nil {
		return
	}
	switch {
	case e.local != nil:
		s.stir(old.cluster, wakeNow)
	case !e.hold.covers(old):
		s.stir(old.cluster, wakeLater)
	case e.hold.evicted != old.evicted:
		s.stir(old.cluster, wakeNone)
	}
	s.charge(old, -1)
}

func (s *State) charge(r *reservation, sign int) {
	r.cluster.held.add(r, sign)
	r.local.held.add(r, sign)
	if !r.podsReady {
		s.unready += sign
	}
	if n := r.cluster.node; n != nil {
		n.charge(r.usage, sign)
		n.forgetHoldings()
		for n = n.parent; n != nil && s.settings.FairSharing != nil; n = n.parent {
			s.changed.Cohorts.Insert(n.name)
		}
	}
	s.touchClusterQueue(r.cluster)
	s.touchLocalQueue(r.local)
}
