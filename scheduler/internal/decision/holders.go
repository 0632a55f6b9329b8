package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
)

// holders returns the Workloads that hold what the examined one lacks, or what the one that blocks it does. Those that
// end first come first.
func (x *exam) holders() []*entry {
	exams := []*exam{x}
	if blocker := blockerOf(x.entry); blocker != nil {
		exams = append(exams, x.examine(blocker))
	}
	var tests []func(*entry) bool
	for _, x := range exams {
		for _, f := range x.obstacles() {
			if f.Result == v1alpha1.ResultLater {
				tests = append(tests, func(holder *entry) bool { return x.holdsFor(f, holder) })
			}
		}
	}
	holders := x.entries(func(e *entry) bool {
		return e.hold != nil && slices.ContainsFunc(tests, func(test func(*entry) bool) bool { return test(e) })
	})
	slices.SortStableFunc(holders, func(a, b *entry) int {
		endA, endB := endOf(a.object), endOf(b.object)
		return cmp.Or(trueFirst(isLeaving(a), isLeaving(b)), trueFirst(!endA.IsZero(), !endB.IsZero()), endA.Compare(endB), cmp.Compare(a.priority, b.priority))
	})
	return holders
}

// holdsFor reports whether a holder has a part in a refusal.
func (x *exam) holdsFor(f finding, holder *entry) bool {
	q := x.entry.queue
	switch f.Stage {
	case v1alpha1.StageQuota:
		return holder.hold.cluster.tree == q.tree && slices.ContainsFunc(f.short, func(at slot) bool {
			return !x.isHopeless(f) && frees(holder, q.node.account(at))
		})
	case v1alpha1.StageTenantQuota:
		return f.balance != nil && f.balance.Objection == "" && f.balance.Namespaces.Has(holder.object.Namespace)
	case v1alpha1.StageNodeFit:
		// Which nodes two flavors share is not known before the pods are placed.
		for at := range holder.hold.usage {
			if string(at.flavor) == f.Flavor || f.Flavor == "" {
				return true
			}
		}
	case v1alpha1.StageQueue:
		if r := x.entry.reason; r != nil && q != nil && blockerOf(x.entry) == nil {
			return r.cause == podsNotReady && !holder.hold.podsReady || r.cause == quotaClaimed && holder.hold.cluster.tree == q.tree
		}
	}
	return false
}

// isHopeless reports whether a flavor would be too small even if nobody held any of it.
func (x *exam) isHopeless(f finding) bool {
	return slices.ContainsFunc(f.Resources, func(r v1alpha1.ResourceFit) bool { return r.Requested.Cmp(r.Capacity) > 0 })
}

// frees reports whether an account would have more room without a holder of its tree.
func frees(holder *entry, a *account) bool {
	before, from := a.headroom(), holder.hold.cluster.node
	from.charge(holder.hold.usage, -1)
	defer from.charge(holder.hold.usage, +1)
	return a.headroom().Exceeds(before)
}

// short is all the quota that the Workload lacks now.
func (x *exam) short() (slots []slot) {
	for _, f := range x.findings {
		if f.Result == v1alpha1.ResultLater {
			slots = append(slots, f.short...)
		}
	}
	return slots
}

const mayBeEvicted = "may be evicted"

// shield says what keeps a holder from being a victim. It goes by the same tests as hunt.eligible.
func (x *exam) shield(holder *entry) string {
	own, theirs := x.entry.queue, holder.hold.cluster
	if isLeaving(holder) {
		return "is stopping"
	}
	if own == nil || !own.policy.preempts() {
		return ""
	}
	policy, short := own.policy.withinQueue, x.short()
	if theirs != own {
		policy = own.policy.reclaim
	}
	switch {
	case theirs.tree != own.tree:
		return "is outside the cohort"
	case policy == kueue.PreemptionPolicyNever && theirs == own:
		return "is in the same queue, and withinClusterQueue is Never"
	case policy == kueue.PreemptionPolicyNever:
		return "is in another queue, and reclaimWithinCohort is Never"
	case theirs != own && !theirs.isActive():
		return "is in an inactive queue"
	case theirs != own && !theirs.node.borrows(), theirs != own && short != nil && !theirs.node.borrowsAny(short):
		return "is within its queue's nominal quota"
	case !outranks(x.entry, holder, policy):
		return "has an equal or higher priority"
	case isSpared(holder, theirs.tree):
		return "has been preempted too often"
	}
	return mayBeEvicted
}

func (x *exam) whyNotPreempt(holders []*entry) string {
	q := x.entry.queue
	if q == nil || len(holders) == 0 {
		return ""
	}
	shields := map[string]int{}
	for _, holder := range holders {
		shields[x.shield(holder)]++
	}
	needsToBorrow := func() bool {
		a := x.state.assign(x.entry)
		return a.grade == noFit && a.lacksQuota()
	}
	switch {
	case slices.ContainsFunc(x.obstacles(), func(f finding) bool { return f.Stage == v1alpha1.StageTenantQuota }):
		return "Nothing is evicted to make room in a tenant quota."
	case !q.policy.preempts():
		return fmt.Sprintf("ClusterQueue %s does not preempt: withinClusterQueue and reclaimWithinCohort are both Never.", q.name)
	case blockerOf(x.entry) != nil:
		return "Only the first Workload of a queue may preempt."
	case x.short() == nil && !slices.ContainsFunc(x.obstacles(), func(f finding) bool { return f.Stage == v1alpha1.StageNodeFit }):
		return "It does not lack quota."
	case needsToBorrow():
		return fmt.Sprintf("It needs more than the nominal quota of ClusterQueue %s, which does not preempt in order to borrow.", q.name)
	case shields[mayBeEvicted] > 0 && x.state.settings.FairSharing != nil:
		return fmt.Sprintf("Evicting as many as the fair shares allow of the %s would not make room.", count(shields[mayBeEvicted], "candidate", "candidates"))
	case shields[mayBeEvicted] > 0:
		return fmt.Sprintf("Evicting as many as it may of the %s would not make room.", count(shields[mayBeEvicted], "candidate", "candidates"))
	}
	return fmt.Sprintf("It may evict nobody in its way: each %s.", strings.Join(slices.Sorted(maps.Keys(shields)), ", or "))
}
