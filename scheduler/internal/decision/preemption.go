package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// claimDuration is how long after its eviction a victim leaves alone what its preemptor needs.
const claimDuration = 10 * time.Minute

// preemptedPrefix starts the message of the Preempted condition. The UID after it is all that is stored of a claim.
const preemptedPrefix = "Preempted to accommodate a workload (UID: "

const jobUIDLabel = "kueue.x-k8s.io/job-uid"

// preempt evicts those of a head's victims that are not going yet. The head stays where it is, and decides
// afresh in each round until there is room.
func (r *round) preempt(h *head) (progress bool) {
	delete(r.searches, h.entry)
	for _, v := range h.assignment.victims {
		switch {
		case v.hold.evicted:
		case v.write != nil:
			v.doomed = true
		default:
			r.writes, progress = append(r.writes, r.evict(v, h.entry, r.now)), true
		}
	}
	if !h.queue.policy.strict {
		h.queue.line.stick(h.entry)
	}
	r.setReason(h.entry, &reason{cause: preempting, refusals: h.refusals, victims: len(h.assignment.victims)})
	return progress
}

func (s *State) evict(v victim, preemptor *entry, now time.Time) *Write {
	message := fmt.Sprintf("%s%s, JobUID: %s) due to %s; preemptor path: %s; preemptee path: %s", preemptedPrefix,
		preemptor.object.UID, cmp.Or(preemptor.object.Labels[jobUIDLabel], "UNKNOWN"), inWords(v.why), preemptor.queue.node.path(), v.from.node.path())
	w := workload.Edit(v.object)
	workload.Evict(w, now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption, Message: message})
	workload.SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadPreempted, Status: metav1.ConditionTrue, Reason: v.why, Message: message})

	s.setHold(v.entry, w)
	s.link(v.entry, preemptor, now.Truncate(time.Second))
	v.write = &Write{Workload: w, Kind: Preemption, Preemptor: preemptor.object, entry: v.entry}
	return v.write
}

func inWords(why string) string {
	switch why {
	case kueue.InClusterQueueReason:
		return "prioritization in the ClusterQueue"
	case kueue.InCohortFairSharingReason:
		return "Fair Sharing within the cohort"
	case kueue.InCohortReclaimWhileBorrowingReason:
		return "reclamation within the cohort while borrowing"
	default:
		return "reclamation within the cohort"
	}
}

func (s *State) link(victim, preemptor *entry, evictedAt time.Time) {
	s.forgive(victim)
	if preemptor.victims == nil {
		preemptor.victims = sets.New[*entry]()
	}
	preemptor.victims.Insert(victim)
	victim.preemptor, victim.claimEnds = preemptor, evictedAt.Add(claimDuration)
	s.yielding.Insert(victim)
}

// forgive ends the claim against a Workload, if there is one.
func (s *State) forgive(victim *entry) {
	s.unlinked.Delete(victim)
	if victim.preemptor == nil {
		return
	}
	victim.preemptor.victims.Delete(victim)
	victim.preemptor = nil
	if s.yielding.Delete(victim); victim.queue != nil {
		s.stir(victim.queue, wakeNone)
	}
}

// followClaims ends the claims that a Workload's new version has outlived, and counts its preemption.
func (s *State) followClaims(e *entry, old *kueue.Workload, waits bool) {
	if !waits {
		for victim := range e.victims {
			s.forgive(victim)
		}
	}
	switch {
	case e.object == nil || !workload.Is(e.object, kueue.WorkloadPreempted):
		s.forgive(e)
	case old == nil:
		s.unlinked.Insert(e)
	case !workload.Is(old, kueue.WorkloadPreempted) && e.home() != nil && e.home().tree != nil:
		e.home().tree.evictions[e]++
	}
}

// updateClaims finds the claims that were stored before a restart, and ends those whose time is up.
func (s *State) updateClaims(now time.Time) {
	if len(s.unlinked) > 0 {
		s.restoreClaims()
	}
	for victim := range s.yielding {
		if !victim.claimEnds.After(now) {
			s.forgive(victim)
		}
	}
}

func (s *State) restoreClaims() {
	waiting := map[types.UID]*entry{}
	for _, e := range s.workloads {
		if e.local != nil {
			waiting[e.object.UID] = e
		}
	}
	preemption := func(e *entry) *metav1.Condition {
		return meta.FindStatusCondition(e.object.Status.Conditions, kueue.WorkloadPreempted)
	}
	// In this order the last preemptor of each queue is the one that stays sticky.
	victims := slices.SortedFunc(maps.Keys(s.unlinked), func(a, b *entry) int {
		return cmp.Or(preemption(a).LastTransitionTime.Compare(preemption(b).LastTransitionTime.Time), compareEntries(a, b))
	})
	clear(s.unlinked)
	for _, victim := range victims {
		uid, _, _ := strings.Cut(strings.TrimPrefix(preemption(victim).Message, preemptedPrefix), ",")
		preemptor, at := waiting[types.UID(uid)], preemption(victim).LastTransitionTime.Truncate(time.Second)
		if preemptor == nil || preemptor == victim {
			continue
		}
		// One that was evicted later has had its turn.
		if since := meta.FindStatusCondition(preemptor.object.Status.Conditions, kueue.WorkloadEvicted); since != nil && since.LastTransitionTime.After(at) {
			continue
		}
		s.link(victim, preemptor, at)
		if q := preemptor.queue; q != nil && !q.policy.strict {
			q.line.stick(preemptor)
		}
	}
}

// claimantOf returns the choice of the Workload that preempted a head, if that still stands in line and can be made room for.
func (c *cycle) claimantOf(h *head, heads []*head) *head {
	p := h.preemptor
	if p == nil || p.queue == nil || p.queue.tree != c.tree || !h.isViable() {
		return nil
	}
	var claimant *head
	if i := slices.IndexFunc(heads, func(other *head) bool { return other.entry == p }); i >= 0 {
		claimant = heads[i]
	} else {
		claimant = &head{entry: p, assignment: c.assign(p, nil)}
	}
	if !claimant.isViable() {
		return nil
	}
	return claimant
}

// crowdsOut reports whether a head would take quota that the Workload that preempted it needs.
func (r *round) crowdsOut(h *head) bool {
	p := h.claimant
	if p == nil || p.queue == nil || p.charged {
		return false
	}
	leaving := slices.Concat(r.victims, h.assignment.victims)
	for _, v := range p.assignment.victims {
		if !includes(leaving, v) {
			leaving = append(leaving, v)
		}
	}
	chargeVictims(leaving, -1)
	defer chargeVictims(leaving, +1)
	if !p.queue.node.fits(p.usage) {
		return false
	}
	h.queue.node.charge(h.usage, +1)
	defer h.queue.node.charge(h.usage, -1)
	return !p.queue.node.fits(p.usage)
}

// yield keeps a head waiting for its preemptor. If that is no head itself it may be long, so this one
// lets those behind it pass where its queue allows that, or where the preemptor is among them.
func (r *round) yield(h *head) (progress bool) {
	r.skip(h, &reason{cause: yieldsToPreemptor, subject: string(h.claimant.object.UID)})
	if h.claimant.inRound || h.queue.policy.strict && h.claimant.queue != h.queue {
		return false
	}
	l := &h.queue.line
	l.requeue(h.entry, h.sticky) // It leaves the crowd that it may have been the scout of.
	l.park(h.entry)
	l.yielders = append(l.yielders, h.entry)
	return true
}

func (c *cycle) wakeYielders() {
	if len(c.yielding) == 0 {
		return
	}
	for _, q := range c.tree.queues {
		q.line.wakeYielders()
	}
}
