package decision

import (
	"cmp"
	"math"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
)

// policy is what a ClusterQueue's spec says about order, flavors and preemption.
type policy struct {
	strict bool
	// byConsumption puts first the Workloads of the LocalQueue that has consumed least.
	byConsumption bool

	stopsAtBorrowing, stopsAtPreempting bool
	// shunsBorrowing ranks flavors by their borrowing before their need to preempt.
	shunsBorrowing bool

	withinQueue, reclaim kueue.PreemptionPolicy
	// whileBorrowing lets a Workload that borrows preempt those of other queues, up to borrowingThreshold.
	whileBorrowing     bool
	borrowingThreshold int32
}

func policyOf(spec *kueue.ClusterQueueSpec, settings *config.Settings) policy {
	flavors, preemption := ptr.Deref(spec.FlavorFungibility, kueue.FlavorFungibility{}), ptr.Deref(spec.Preemption, kueue.ClusterQueuePreemption{})
	borrowing := ptr.Deref(preemption.BorrowWithinCohort, kueue.BorrowWithinCohort{})
	return policy{
		strict:             spec.QueueingStrategy == kueue.StrictFIFO,
		byConsumption:      settings.AdmissionFairSharing != nil && spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing,
		stopsAtBorrowing:   flavors.WhenCanBorrow != kueue.TryNextFlavor,
		stopsAtPreempting:  flavors.WhenCanPreempt == kueue.MayStopSearch,
		shunsBorrowing:     ptr.Deref(flavors.Preference, "") == kueue.PreemptionOverBorrowing,
		withinQueue:        cmp.Or(preemption.WithinClusterQueue, kueue.PreemptionPolicyNever),
		reclaim:            cmp.Or(preemption.ReclaimWithinCohort, kueue.PreemptionPolicyNever),
		whileBorrowing:     borrowing.Policy == kueue.BorrowWithinCohortPolicyLowerPriority,
		borrowingThreshold: ptr.Deref(borrowing.MaxPriorityThreshold, math.MaxInt32),
	}
}

func (p policy) preempts() bool {
	return p.withinQueue != kueue.PreemptionPolicyNever || p.reclaim != kueue.PreemptionPolicyNever
}

func (p policy) withoutPreemption() policy {
	return policy{stopsAtBorrowing: p.stopsAtBorrowing, withinQueue: kueue.PreemptionPolicyNever, reclaim: kueue.PreemptionPolicyNever}
}

// setPolicy forms the line anew, because its lanes and crowds follow from the policy.
func (q *clusterQueue) setPolicy(p policy) {
	if p == q.policy {
		return
	}
	q.line.forgetWaits()
	q.line.wakeAll()
	lanes := q.line.ready
	q.policy, q.line = p, newLine()
	for _, lane := range lanes {
		for _, e := range lane.entries {
			e.sticky = false
			q.line.add(e)
		}
	}
}
