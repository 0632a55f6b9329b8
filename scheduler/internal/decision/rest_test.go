package decision_test

import (
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// This file has the random tests' checks of a system at rest.

// owners is how the owners of Workloads behave while the system comes to rest.
type owners int

const (
	// stalled owners do nothing, so victims keep their quota.
	stalled owners = iota
	// obliging owners stop victims and start pods, one at a time.
	obliging
)

// comeToRest checks invariant 3: with no new input and no more faults, evictions and writes stop.
func (h *history) comeToRest(o owners) {
	// The first wait lets every failed write be tried again.
	wait := time.Minute
	for range 1000 {
		for _, write := range h.inFlight {
			h.commit(write)
		}
		h.inFlight, h.undecided = nil, append(h.undecided, h.inFlight...)
		h.now, wait = h.now.Add(wait), time.Second
		h.deliver(len(h.undelivered))
		switch {
		case h.decide(1000) > 0:
		case o == obliging && len(h.leaving()) > 0:
			h.release(pick(h, h.leaving()...))
		case o == obliging && len(h.starting()) > 0:
			h.setTrue(h.starting()[0], kueue.WorkloadPodsReady)
		default:
			h.undecided = nil
			return
		}
	}
	h.Fatal("invariant 3: writes do not stop")
}

func says(w *kueue.Workload, phrases ...string) bool {
	message := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadQuotaReserved).Message
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

const (
	behind = "Waiting behind"
	// A Workload with this reason is parked, and holds up nobody.
	heldOnNodes = "the room on its nodes is held"
)

// checkNothingFits checks invariant 4, and that every waiting Workload says why it waits.
func (h *history) checkNothingFits() {
	r, lines := newRecount(h.seen), map[string][]*kueue.Workload{}
	for _, w := range list[*kueue.Workload](h.seen) {
		if isWaiting(w) {
			require.True(h, meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved), "%s has no reason", w.Name)
			if get[*kueue.LocalQueue](h.seen, namespace, string(w.Spec.QueueName)) != nil {
				lines[queueOf(w)] = append(lines[queueOf(w)], w)
			}
		}
	}
	if len(h.starting()) > 0 {
		return
	}
	queues := slices.DeleteFunc(slices.Clone(r.queues), func(q *kueue.ClusterQueue) bool { return !r.isActive(q) || lines[q.Name] == nil })
	for _, q := range queues {
		line := lines[q.Name]
		slices.SortFunc(line, inOrder)
		// Consumption or stickiness may order a line otherwise, so its messages say who was tried.
		if h.settings.AdmissionFairSharing != nil || h.preempts {
			all := len(line)
			line = slices.DeleteFunc(line, func(w *kueue.Workload) bool { return says(w, behind) })
			if blocked := slices.DeleteFunc(slices.Clone(line), func(w *kueue.Workload) bool { return !waitsForClaim(w) || says(w, heldOnNodes) }); len(blocked) > 0 {
				line = blocked // Those woken behind it are not tried, and keep their last reasons.
			} else if q.Spec.QueueingStrategy != kueue.StrictFIFO || len(line) == 0 {
				require.Len(h, line, all, "Workloads of %s wait behind nobody", q.Name)
			}
		} else if q.Spec.QueueingStrategy == kueue.StrictFIFO {
			line = line[:1]
		}
		lines[q.Name] = line
	}
	for _, q := range queues {
		h.checkLine(r, q, queues, lines)
	}
}

func waitsForClaim(w *kueue.Workload) bool {
	return says(w, "is held for", "Pending the preemption", "overlapping preemption")
}

// isPreempting reports whether a preemptor may have a claim in a queue's tree, or on nodes.
func (h *history) isPreempting(r recount, queue string) bool {
	return slices.ContainsFunc(list[*kueue.Workload](h.seen), func(w *kueue.Workload) bool {
		c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPreempted)
		return hasCondition(w, "Preempted") && !hasCondition(w, "Finished") && get[*kueue.ClusterQueue](h.seen, "", queueOf(w)) != nil &&
			(h.onNodes || r.shareTree(queue, queueOf(w))) && (!isWaiting(w) || h.now.Sub(c.LastTransitionTime.Time) <= 10*time.Minute)
	})
}

func (h *history) checkLine(r recount, q *kueue.ClusterQueue, queues []*kueue.ClusterQueue, lines map[string][]*kueue.Workload) {
	holders, used := h.holders()
	rooms := h.leastRooms(holders)
	// No StrictFIFO head claims more than all of its options together.
	claimed, hasStrictRival := used, false
	for _, other := range queues {
		if other == q || other.Spec.QueueingStrategy != kueue.StrictFIFO || !r.shareTree(q.Name, other.Name) {
			continue
		}
		hasStrictRival = true
		for _, head := range lines[other.Name] {
			for _, option := range options(other, head.Spec.PodSets) {
				claimed = claimed.plus(other.Name, option)
			}
		}
	}
	fits := func(c charges, option map[cell]int64) bool {
		for at, n := range option {
			if n > 0 && r.isOverdrawn(c, q.Name, at) {
				return false
			}
		}
		return r.allows(c, q.Name, option) && (!h.onNodes || rooms.takes(option))
	}
	for _, w := range lines[q.Name] {
		if waitsForClaim(w) && !says(w, heldOnNodes) {
			require.True(h, hasStrictRival || h.isPreempting(r, q.Name), "%s waits for a claim that nobody has", w.Name)
			if h.preempts {
				continue
			}
		}
		if says(w, heldOnNodes) && h.isPreempting(r, q.Name) {
			continue
		}
		fitting := slices.DeleteFunc(options(q, w.Spec.PodSets), func(option map[cell]int64) bool { return !fits(used, option) })
		if slices.ContainsFunc(fitting, func(option map[cell]int64) bool { return !fits(claimed, option) }) {
			return // It may be held by a claim, and then those behind it are not tried.
		}
		// Kueue's search is greedy across pod sets, so it may miss a mix of flavors that would fit.
		if len(w.Spec.PodSets) == 1 || len(q.Spec.ResourceGroups[0].Flavors) == 1 {
			require.Empty(h, fitting, "invariant 4: %s fits in %s", w.Name, q.Name)
		}
	}
}
