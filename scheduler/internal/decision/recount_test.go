package decision_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// This file is the judge of the random tests. It recounts from the objects, in whole units and by plain
// recursion, and shares no code with the scheduler.

type cell struct{ flavor, resource string }

// charges is usage by ClusterQueue.
type charges map[string]map[cell]int64

func (c charges) add(queue string, more map[cell]int64) {
	if c[queue] == nil {
		c[queue] = map[cell]int64{}
	}
	for at, n := range more {
		c[queue][at] += n
	}
}

func (c charges) plus(queue string, more map[cell]int64) charges {
	sum := maps.Clone(c)
	sum[queue] = maps.Clone(c[queue])
	sum.add(queue, more)
	return sum
}

// queueOf is the ClusterQueue, after which the LocalQueues are named.
func queueOf(w *kueue.Workload) string { return strings.TrimSuffix(string(w.Spec.QueueName), "-other") }

func hasCondition(w *kueue.Workload, conditionType string) bool {
	for _, c := range w.Status.Conditions {
		if c.Type == conditionType && c.Status == "True" {
			return true
		}
	}
	return false
}

func isWaiting(w *kueue.Workload) bool {
	return w.Status.Admission == nil && !hasCondition(w, "Finished")
}

func isStarting(w *kueue.Workload) bool {
	return w.Status.Admission != nil && !hasCondition(w, "Finished") && !hasCondition(w, "PodsReady")
}

// heldBy goes by the pods that were admitted, so that it also checks the admission's own sums.
func heldBy(w *kueue.Workload) map[cell]int64 {
	held := map[cell]int64{}
	for i, set := range w.Status.Admission.PodSetAssignments {
		for name, flavor := range set.Flavors {
			held[cell{string(flavor), string(name)}] += perPod(w.Spec.PodSets[i], name) * int64(*set.Count)
		}
	}
	return held
}

func perPod(set kueue.PodSet, name corev1.ResourceName) int64 {
	return set.Template.Spec.Containers[0].Resources.Requests.Name(name, "").Value()
}

// member is a ClusterQueue or a cohort.
type member struct {
	name    string
	isQueue bool
}

type recount struct {
	queues   []*kueue.ClusterQueue
	all      objects
	specs    map[member]memberSpec
	children map[string][]member
}

type memberSpec struct {
	parent string
	groups []kueue.ResourceGroup
}

func newRecount(all objects) recount {
	r := recount{queues: list[*kueue.ClusterQueue](all), all: all, specs: map[member]memberSpec{}, children: map[string][]member{}}
	add := func(m member, parent kueue.CohortReference, groups []kueue.ResourceGroup) {
		r.specs[m], r.children[string(parent)] = memberSpec{string(parent), groups}, append(r.children[string(parent)], m)
	}
	for _, q := range r.queues {
		add(member{q.Name, true}, q.Spec.CohortName, q.Spec.ResourceGroups)
	}
	for _, cohort := range list[*kueue.Cohort](all) {
		add(member{name: cohort.Name}, cohort.Spec.ParentName, cohort.Spec.ResourceGroups)
	}
	return r
}

// path leads from a queue to its root. It is nil if it runs into a cycle.
func (r recount) path(queue string) []member {
	path := []member{{queue, true}}
	for {
		parent := r.specs[path[len(path)-1]].parent
		if parent == "" {
			return path
		}
		if slices.Contains(path, member{name: parent}) {
			return nil
		}
		path = append(path, member{name: parent})
	}
}

func (r recount) limits(m member, at cell) (quota kueue.ResourceQuota) {
	for _, group := range r.specs[m].groups {
		for _, flavor := range group.Flavors {
			for _, q := range flavor.Resources {
				if (cell{string(flavor.Name), string(q.Name)}) == at {
					return q
				}
			}
		}
	}
	return quota
}

// totals returns what a member has to give out and what is drawn on it, and the part of each that its parent sees.
func (r recount) totals(m member, at cell, c charges) (has, drawn, lends, draws int64) {
	limits := r.limits(m, at)
	has = limits.NominalQuota.Value()
	if m.isQueue {
		drawn = c[m.name][at]
	} else {
		for _, child := range r.children[m.name] {
			_, _, lent, drew := r.totals(child, at, c)
			has, drawn = has+lent, drawn+drew
		}
	}
	lends = has
	if limits.LendingLimit != nil {
		lends = min(has, limits.LendingLimit.Value())
	}
	return has, drawn, lends, max(0, drawn-(has-lends))
}

// allows reports whether more usage leaves within its limits every member that it draws on.
func (r recount) allows(c charges, queue string, more map[cell]int64) bool {
	path, after := r.path(queue), c.plus(queue, more)
	for at := range more {
		for i, m := range path {
			_, before, _, _ := r.totals(m, at, c)
			has, drawn, _, _ := r.totals(m, at, after)
			limit := r.limits(m, at).BorrowingLimit
			if drawn > before && (i == len(path)-1 && drawn > has || limit != nil && drawn > has+limit.Value()) {
				return false
			}
		}
	}
	return true
}

// isOverdrawn reports whether a lowered quota or an adopted reservation has left the queue's tree past
// a limit. Kueue then also holds back quota that the queue keeps for itself.
func (r recount) isOverdrawn(c charges, queue string, at cell) bool {
	path := r.path(queue)
	for i, m := range path {
		has, drawn, _, _ := r.totals(m, at, c)
		if limit := r.limits(m, at).BorrowingLimit; i == len(path)-1 && drawn > has || limit != nil && drawn > has+limit.Value() {
			return true
		}
	}
	return false
}

func (r recount) isActive(q *kueue.ClusterQueue) bool {
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if get[*kueue.ResourceFlavor](r.all, "", string(flavor.Name)) == nil {
				return false
			}
		}
	}
	return q.Spec.StopPolicy == nil && r.path(q.Name) != nil
}

func (r recount) shareTree(a, b string) bool {
	up, down := r.path(a), r.path(b)
	return up != nil && down != nil && up[len(up)-1] == down[len(down)-1]
}

// mayPreempt goes by the policies alone.
func (r recount) mayPreempt(preemptor, victim *kueue.Workload) bool {
	policies := get[*kueue.ClusterQueue](r.all, "", queueOf(preemptor)).Spec.Preemption
	policy := policies.ReclaimWithinCohort
	if queueOf(preemptor) == queueOf(victim) {
		policy = policies.WithinClusterQueue
	}
	if !isWaiting(preemptor) || isWaiting(victim) || hasCondition(victim, "Finished") || !r.shareTree(queueOf(preemptor), queueOf(victim)) {
		return false
	}
	switch policy {
	case kueue.PreemptionPolicyLowerPriority:
		return *preemptor.Spec.Priority > *victim.Spec.Priority
	case kueue.PreemptionPolicyLowerOrNewerEqualPriority:
		return inOrder(preemptor, victim) < 0
	default:
		return policy == kueue.PreemptionPolicyAny
	}
}

func inOrder(a, b *kueue.Workload) int {
	return cmp.Or(cmp.Compare(*b.Spec.Priority, *a.Spec.Priority), cmp.Compare(a.Annotations["sluice.dev/queued-at"], b.Annotations["sluice.dev/queued-at"]))
}

// options lists every usage with which a queue could admit a Workload. The queues have one resource group.
func options(q *kueue.ClusterQueue, sets []kueue.PodSet) []map[cell]int64 {
	if len(sets) == 0 {
		return []map[cell]int64{{}}
	}
	var all []map[cell]int64
	set, least := sets[0], sets[0].Count
	if set.MinCount != nil {
		least = *set.MinCount
	}
	for _, flavor := range q.Spec.ResourceGroups[0].Flavors {
		if pool := set.Template.Spec.NodeSelector["pool"]; pool != "" && pool != string(flavor.Name) {
			continue
		}
		for count := least; count <= set.Count; count++ {
			for _, option := range options(q, sets[1:]) {
				for name := range set.Template.Spec.Containers[0].Resources.Requests {
					option[cell{string(flavor.Name), string(name)}] += perPod(set, name) * int64(count)
				}
				all = append(all, option)
			}
		}
	}
	return all
}
