package decision

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/workload"
)

// reservation is quota that one Workload holds. It does not change once made.
type reservation struct {
	cluster  kueue.ClusterQueueReference
	local    types.NamespacedName
	usage    usage
	admitted bool
}

// reservationOf trusts the admission, not the spec, so that it also charges those that others wrote.
func reservationOf(w *kueue.Workload) *reservation {
	r := &reservation{cluster: w.Status.Admission.ClusterQueue, local: localQueueOf(w), usage: usage{}, admitted: workload.Is(w, kueue.WorkloadAdmitted)}
	for _, assignment := range w.Status.Admission.PodSetAssignments {
		var assigned, remaining int32
		if set := workload.PodSet(w, assignment.Name); set != nil {
			assigned, remaining = ptr.Deref(assignment.Count, set.Count), remainingPods(w, set)
		}
		for name, flavor := range assignment.Flavors {
			units, _ := amount.Units(name, assignment.ResourceUsage[name])
			size := amount.Of(units)
			if remaining < assigned {
				size = amount.Product(units/int64(assigned), remaining)
			}
			at := slot{flavor, name}
			r.usage[at] = r.usage[at].Plus(size)
		}
	}
	return r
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

// setHold replaces what a Workload holds. Either side may be nil.
func (s *State) setHold(e *entry, hold *reservation) {
	old := e.hold
	if e.hold = hold; hold != nil {
		s.charge(hold, +1)
	}
	if old != nil {
		if !hold.covers(old) {
			s.stir(s.clusterQueue(old.cluster), true)
		}
		s.charge(old, -1)
	}
}

func (s *State) charge(r *reservation, sign int) {
	cluster, local := s.clusterQueue(r.cluster), s.localQueue(r.local)
	cluster.held.add(r, sign)
	local.held.add(r, sign)
	if cluster.node != nil {
		cluster.node.charge(r.usage, sign)
	}
	s.touchClusterQueue(cluster)
	s.touchLocalQueue(local)
}
