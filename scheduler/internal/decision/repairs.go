package decision

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// maxRepairs bounds the rounds, each of which can find an obstacle behind the last.
const maxRepairs = 12

// tryRepairs changes the configuration, one obstacle after another.
func (c *clinic) tryRepairs() {
	var p plan
	for round := 0; round < maxRepairs && !c.isUp(); round++ {
		tried := c.attempt(p, false)
		if tried.holds(c.patient) && p != nil {
			// The order of the writes can matter: the last obstacle found may have to go first.
			reversed := slices.Clone(p)
			if _, isWorkload := p[0].after.(*kueue.Workload); !isWorkload {
				slices.Reverse(reversed)
			}
			if !c.offer(p, describePlan(p)) {
				c.offer(reversed, describePlan(reversed))
			}
			return
		}
		if p = tried.repair(p, c.patient); p == nil {
			return
		}
	}
}

// repair adds to a plan, which the fork has carried out, what removes the next obstacle. It returns nil if nothing does.
func (f *Fork) repair(p plan, w *kueue.Workload) plan {
	e := f.entryOf(w)
	switch {
	case e == nil && len(p) == 0 && !ptr.Deref(w.Spec.Active, true):
		return change(p, w, func(w *kueue.Workload) { w.Spec.Active = new(true) })
	case e == nil, e.hold != nil:
		return nil
	case e.queue == nil:
		return f.open(p, e)
	}
	subjects := []*entry{e}
	if blocker := blockerOf(e); blocker != nil {
		subjects = append(subjects, blocker)
	} else if r := e.reason; r != nil && r.cause == quotaClaimed {
		// Within its own nominal quota, nobody has a claim on what it needs.
		return f.examine(e).widenQueue(p, true)
	}
	for _, subject := range subjects {
		x := f.examine(subject)
		// Raising a tenant quota tells its name, namespace and limits.
		if namespace := subject.object.Namespace; namespace != w.Namespace && !f.MayList(namespace) {
			x.findings = slices.DeleteFunc(x.findings, func(found finding) bool {
				return found.balance != nil && !found.balance.Namespaces.Has(w.Namespace)
			})
		}
		for _, fix := range []func(plan) plan{x.widenTenants, func(p plan) plan { return x.widenQueue(p, false) }} {
			if fixed := fix(p); fixed != nil {
				return fixed
			}
		}
		if subject == e && isEditable(w) {
			if fixed := x.tolerate(p); fixed != nil {
				return fixed
			}
		}
	}
	return nil
}

// open lifts a barrier.
func (f *Fork) open(p plan, e *entry) plan {
	local, q := e.local.object, e.local.cluster
	switch barrier := f.state.barrier(e).cause; {
	case barrier == localQueueStopped && isStopped(local.Spec.StopPolicy):
		return change(p, local, func(q *kueue.LocalQueue) { q.Spec.StopPolicy = new(kueue.None) })
	case barrier == clusterQueueInactive && isStopped(q.object.Spec.StopPolicy):
		return change(p, q.object, func(q *kueue.ClusterQueue) { q.Spec.StopPolicy = new(kueue.None) })
	case barrier != namespaceNotSelected:
		return nil
	case q.object.Spec.NamespaceSelector == nil:
		return change(p, q.object, func(q *kueue.ClusterQueue) { q.Spec.NamespaceSelector = new(metav1.LabelSelector) })
	}
	has, exists := f.state.namespaces[local.Namespace]
	wanted := labels.Merge(has, q.object.Spec.NamespaceSelector.MatchLabels)
	if !exists || !q.selector.Matches(wanted) || wanted[corev1.LabelMetadataName] != has[corev1.LabelMetadataName] {
		return nil
	}
	return change(p, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: local.Namespace, Labels: has}}, func(n *corev1.Namespace) { n.Labels = wanted })
}

// edits reports whether a plan has raised a quota before, so that others must have taken what was added.
func edits[T metav1.Object](p plan, name string, raised func(before, after T) bool) bool {
	return slices.ContainsFunc(p, func(e edit) bool {
		after, ok := e.after.(T)
		return ok && after.GetName() == name && raised(e.before.(T), after)
	})
}

// rivals are those ahead in the Workload's queue, which get the first go at quota that is added.
func (x *exam) rivals() []*entry {
	q := x.entry.queue
	return x.entries(func(e *entry) bool { return e.queue == q && q.compareTurns(e, x.entry) < 0 })
}

func (x *exam) widenTenants(p plan) (widened plan) {
	for _, f := range x.findings {
		b := f.balance
		if b == nil || b.Objection != "" || f.passes() {
			continue
		}
		lacking, hard, takers := b.Lacking(), b.Hard.DeepCopy(), 0
		isAgain := edits(p, b.Quota.Name, func(_, _ *corev1.ResourceQuota) bool { return true }) ||
			edits(p, b.Quota.Name, func(_, _ *quotav1.ClusterResourceQuota) bool { return true })
		if isAgain {
			takers = len(slices.DeleteFunc(x.rivals(), func(e *entry) bool { return !b.Namespaces.Has(e.object.Namespace) }))
		}
		for name, more := range lacking {
			limit, theirs := hard[name], b.Requested[name].DeepCopy()
			theirs.Mul(int64(takers))
			limit.Add(more)
			limit.Add(theirs)
			hard[name] = limit
		}
		p = setHard(p, b, hard)
		widened = p
	}
	return widened
}

func setHard(p plan, b *ledger.Balance, hard corev1.ResourceList) plan {
	name := metav1.ObjectMeta{Namespace: b.Quota.Namespace, Name: b.Quota.Name}
	if b.Quota.Namespace != "" {
		return change(p, &corev1.ResourceQuota{ObjectMeta: name, Spec: corev1.ResourceQuotaSpec{Hard: b.Hard}}, func(q *corev1.ResourceQuota) { q.Spec.Hard = hard })
	}
	quota := &quotav1.ClusterResourceQuota{ObjectMeta: name}
	quota.Spec.Quota.Hard = b.Hard
	return change(p, quota, func(q *quotav1.ClusterResourceQuota) { q.Spec.Quota.Hard = hard })
}

// widenQueue raises nominal quotas until the Workload fits, or with ownQuota until it needs to borrow nothing.
func (x *exam) widenQueue(p plan, ownQuota bool) plan {
	q := x.entry.queue
	if covering := x.cover(); covering != nil {
		return change(p, q.object, covering)
	}
	raise := usage{}
	for at, size := range x.cheapestUsage() {
		a := q.node.account(at)
		lacking := size.Minus(a.headroom())
		isAgain := edits(p, string(q.name), func(before, after *kueue.ClusterQueue) bool {
			return !equality.Semantic.DeepEqual(quotaAt(before, at), quotaAt(after, at))
		})
		if size.Exceeds(a.available()) && isAgain || ownQuota {
			if own := a.used.Plus(size).Minus(a.quota); own.Exceeds(lacking) {
				lacking = own
			}
		}
		if size == (amount.Amount{}) || !lacking.Exceeds(amount.Amount{}) {
			continue
		}
		if isAgain {
			lacking = lacking.Plus(x.takenFirst(at, size))
		}
		raise[at] = lacking
	}
	if len(raise) == 0 {
		return nil
	}
	return change(p, q.object, func(edited *kueue.ClusterQueue) {
		for at, more := range raise {
			quotaAt(edited, at).NominalQuota = q.node.account(at).quota.Plus(more).Quantity(at.resource)
		}
	})
}

// takenFirst is what the rivals would take of a slot before the Workload has its turn.
func (x *exam) takenFirst(at slot, size amount.Amount) (taken amount.Amount) {
	for _, rival := range x.rivals() {
		var theirs amount.Amount
		for i := range rival.demand.sets {
			set := &rival.demand.sets[i]
			requests, _ := splitByGroup(set, x.entry.queue.object.Spec.ResourceGroups)
			for _, r := range slices.Concat(requests...) {
				if r.resource == at.resource && mismatch(set.pod, x.state.flavors[at.flavor]) == nil {
					theirs = theirs.Plus(amount.Product(r.units, set.count))
				}
			}
		}
		if x.entry.queue.policy.strict || !theirs.Exceeds(size) {
			taken = taken.Plus(theirs)
		}
	}
	return taken
}

// quotaAt is nil if the queue has none.
func quotaAt(q *kueue.ClusterQueue, at slot) *kueue.ResourceQuota {
	for _, group := range q.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if i := slices.IndexFunc(flavor.Resources, func(r kueue.ResourceQuota) bool { return r.Name == at.resource }); i >= 0 && flavor.Name == at.flavor {
				return &flavor.Resources[i]
			}
		}
	}
	return nil
}

// cover returns the edit that adds what no group covers to the first, with no quota yet. It is nil if there is no such.
func (x *exam) cover() func(*kueue.ClusterQueue) {
	groups := x.entry.queue.object.Spec.ResourceGroups
	for i := range x.entry.demand.sets {
		if _, uncovered := splitByGroup(&x.entry.demand.sets[i], groups); uncovered != nil && len(groups) > 0 {
			return func(q *kueue.ClusterQueue) {
				group := &q.Spec.ResourceGroups[0]
				for _, o := range uncovered {
					group.CoveredResources = append(group.CoveredResources, o.resource)
					for i := range group.Flavors {
						group.Flavors[i].Resources = append(group.Flavors[i].Resources, kueue.ResourceQuota{Name: o.resource})
					}
				}
			}
		}
	}
	return nil
}

// cheapestUsage puts each pod set on the flavors that lack least, of those that nothing but quota is against. It is
// nil if some set has no such.
func (x *exam) cheapestUsage() usage {
	q, total := x.entry.queue, usage{}
	groups := q.object.Spec.ResourceGroups
	for i := range x.entry.demand.sets {
		set := &x.entry.demand.sets[i]
		requests, _ := splitByGroup(set, groups)
		for g, group := range groups {
			var best usage
			var least float64
			for _, flavor := range group.Flavors {
				if mismatch(set.pod, x.state.flavors[flavor.Name]) != nil || slices.ContainsFunc(x.findings, func(f finding) bool {
					return f.PodSet == string(set.name) && f.Flavor == string(flavor.Name) && f.Stage != v1alpha1.StageQuota && !f.passes()
				}) {
					continue
				}
				u, lacks := usage{}, 0.0
				for _, r := range requests[g] {
					at := slot{flavor.Name, r.resource}
					if u[at] = amount.Product(r.units, set.minCount); u[at] != (amount.Amount{}) {
						lacks += total[at].Plus(u[at]).Over(q.node.account(at).available()).Float() / u[at].Float()
					}
				}
				if best == nil || lacks < least {
					best, least = u, lacks
				}
			}
			if best == nil && len(requests[g]) > 0 {
				return nil
			}
			total.add(best, +1)
		}
	}
	return total
}

// tolerate lets a pod set on the first flavor from which only taints keep it, if it has no other.
func (x *exam) tolerate(p plan) plan {
	for _, f := range x.obstacles() {
		flavor, i := x.state.flavors[kueue.ResourceFlavorReference(f.Flavor)], slices.IndexFunc(x.entry.demand.sets, func(set podSet) bool { return string(set.name) == f.PodSet })
		if flavor == nil || i < 0 || !selects(x.entry.demand.sets[i].pod, flavor.Spec.NodeLabels) || mismatch(x.entry.demand.sets[i].pod, flavor) == nil {
			continue
		}
		return change(p, x.entry.object, func(w *kueue.Workload) {
			pod := &w.Spec.PodSets[i].Template.Spec
			for _, taint := range flavor.Spec.NodeTaints {
				pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect})
			}
		})
	}
	return nil
}

func describePlan(p plan) string {
	var steps []string
	for _, e := range p {
		steps = append(steps, describeEdit(e)...)
	}
	if last := len(steps) - 1; last > 0 {
		steps[last] = "and " + steps[last]
	}
	text := strings.Join(steps, ", ")
	return strings.ToUpper(text[:1]) + text[1:] + "."
}

func describeEdit(e edit) (steps []string) {
	step := func(happens bool, format string, args ...any) {
		if happens {
			steps = append(steps, fmt.Sprintf(format, args...))
		}
	}
	switch after := e.after.(type) {
	case *kueue.Workload:
		before := e.before.(*kueue.Workload)
		step(!ptr.Equal(before.Spec.Active, after.Spec.Active), "activate it")
		step(!equality.Semantic.DeepEqual(before.Spec.PodSets, after.Spec.PodSets), "have its pods tolerate the flavor's taints")
	case *kueue.LocalQueue:
		step(true, "resume LocalQueue %s", after.Name)
	case *corev1.Namespace:
		step(true, "give namespace %s the labels that the ClusterQueue selects", after.Name)
	case *corev1.ResourceQuota:
		step(true, "raise ResourceQuota %s to %s", after.Name, raised(e.before.(*corev1.ResourceQuota).Spec.Hard, after.Spec.Hard))
	case *quotav1.ClusterResourceQuota:
		step(true, "raise ClusterResourceQuota %s to %s", after.Name, raised(e.before.(*quotav1.ClusterResourceQuota).Spec.Quota.Hard, after.Spec.Quota.Hard))
	case *kueue.ClusterQueue:
		before := e.before.(*kueue.ClusterQueue)
		step(isStopped(before.Spec.StopPolicy) != isStopped(after.Spec.StopPolicy), "resume ClusterQueue %s", after.Name)
		step(before.Spec.NamespaceSelector == nil && after.Spec.NamespaceSelector != nil, "open ClusterQueue %s to all namespaces", after.Name)
		for g, group := range after.Spec.ResourceGroups {
			for i, flavor := range group.Flavors {
				was, is := nominalOf(before.Spec.ResourceGroups[g].Flavors[i]), nominalOf(flavor)
				step(raised(was, is) != "", "raise the quota of ClusterQueue %s in flavor %s to %s", after.Name, flavor.Name, raised(was, is))
			}
		}
		step(steps == nil, "add the resources that it asks for to ClusterQueue %s", after.Name)
	}
	return steps
}

func nominalOf(flavor kueue.FlavorQuotas) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, r := range flavor.Resources {
		list[r.Name] = r.NominalQuota
	}
	return list
}

// raised is empty if nothing is.
func raised(before, after corev1.ResourceList) string {
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if is, was := after[name], before[name]; is.Cmp(was) > 0 {
			amounts = append(amounts, fmt.Sprintf("%s %s (from %s)", &is, name, &was))
		}
	}
	if amounts == nil {
		return ""
	}
	return enumerate(amounts)
}
