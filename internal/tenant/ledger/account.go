package ledger

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/workload"
)

// Limits is what a quota allows.
type Limits struct {
	Hard   corev1.ResourceList
	Scopes evaluator.Scopes
	// HostsPods says that the host enforces the limits on Pods, which then hold back only Workloads.
	HostsPods bool
}

// account is one quota.
type account struct {
	quota Quota
	Limits
	// names has the limits that something counts, in order.
	names map[schema.GroupResource][]corev1.ResourceName
	// used is the sum over shares, and missing is the part of it that is only reserved.
	used, missing corev1.ResourceList
	shares        map[string]*share
	// hostUsed is the host's own figure for Pods.
	hostUsed corev1.ResourceList

	// lastOccupied is as of the last news, and eased is since then.
	lastOccupied corev1.ResourceList
	eased        bool
}

// share is one namespace's part of an account.
type share struct {
	*account
	space *space
	// here is the sum of the namespace's entries, and of missingOf.
	here corev1.ResourceList
	// gangs has the sum of each gang's entries.
	gangs map[workload.Gang]corev1.ResourceList
	// missingOf has what each reservation holds beyond its gangs.
	missingOf map[types.UID]corev1.ResourceList
}

// SetQuota adds or changes a quota, and reports whether that was news.
func (l *Ledger) SetQuota(quota Quota, limits Limits) bool {
	a := l.accounts[quota]
	if a == nil {
		a = &account{quota: quota, shares: map[string]*share{}}
		l.accounts[quota] = a
	} else if equality.Semantic.DeepEqual(a.Limits, limits) {
		return false
	}
	a.Limits, a.names = limits, map[schema.GroupResource][]corev1.ResourceName{}
	for _, name := range sortedNames(limits.Hard) {
		if resource, known := evaluator.ResourceOf(name); known {
			a.names[resource] = append(a.names[resource], name)
		}
	}
	l.Recount(quota)
	l.ease(a)
	return true
}

// DeleteQuota reports whether there was such a quota.
func (l *Ledger) DeleteQuota(quota Quota) bool {
	a := l.accounts[quota]
	if a == nil {
		return false
	}
	for namespace := range a.shares {
		l.Leave(quota, namespace)
	}
	delete(l.accounts, quota)
	return true
}

// SetHostUsed takes the host's word for what a quota's Pods use, where that is more. The host goes by its own
// figure when a Workload's pods arrive, and is slower to lower it.
func (l *Ledger) SetHostUsed(quota Quota, used corev1.ResourceList) {
	a := l.accounts[quota]
	a.hostUsed = positive(used, a.names[evaluator.Pods()])
	l.touched.Insert(a)
}

// Join puts a namespace under a quota that has been set, with all that it has, even past the limits.
func (l *Ledger) Join(quota Quota, namespace string) {
	a, s := l.accounts[quota], l.space(namespace)
	if a.shares[namespace] != nil {
		return
	}
	sh := &share{account: a, space: s}
	a.shares[namespace], s.shares = sh, append(s.shares, sh)
	slices.SortFunc(s.shares, func(a, b *share) int {
		return cmp.Or(cmp.Compare(a.quota.Namespace, b.quota.Namespace), cmp.Compare(a.quota.Name, b.quota.Name))
	})
	if sh.count(); len(sh.here) > 0 {
		l.touched.Insert(a)
	}
}

// Leave undoes Join.
func (l *Ledger) Leave(quota Quota, namespace string) {
	a := l.accounts[quota]
	sh := a.shares[namespace]
	subtract(a.used, sh.here)
	for _, missing := range sh.missingOf {
		subtract(a.missing, missing)
	}
	delete(a.shares, namespace)
	sh.space.shares = slices.DeleteFunc(sh.space.shares, func(other *share) bool { return other == sh })
	l.tidy(sh.space)
	l.ease(a)
}

// Recount makes a quota's sums afresh from its objects, charges and reservations.
func (l *Ledger) Recount(quota Quota) {
	a := l.accounts[quota]
	if a == nil {
		return
	}
	a.used, a.missing = corev1.ResourceList{}, corev1.ResourceList{}
	for _, sh := range a.shares {
		sh.count()
	}
	l.touched.Insert(a)
}

// count adds a share to an account that does not include it.
func (sh *share) count() {
	sh.here, sh.gangs, sh.missingOf = corev1.ResourceList{}, map[workload.Gang]corev1.ResourceList{}, map[types.UID]corev1.ResourceList{}
	for _, e := range sh.space.entries {
		sh.book(add, e.gang(), sh.costOfEntry(e))
	}
	for _, r := range sh.space.reservations {
		sh.refresh(r)
	}
}

// book adds an amount to all the sums that it is part of, or subtracts it.
func (sh *share) book(apply func(sum, list corev1.ResourceList), gang workload.Gang, amount corev1.ResourceList) {
	apply(sh.used, amount)
	apply(sh.here, amount)
	if gang == "" || len(amount) == 0 {
		return
	}
	if sh.gangs[gang] == nil {
		sh.gangs[gang] = corev1.ResourceList{}
	}
	if apply(sh.gangs[gang], amount); len(sh.gangs[gang]) == 0 {
		delete(sh.gangs, gang)
	}
}

// costOf is the part of a cost that the quota counts.
func (a *account) costOf(resource schema.GroupResource, cost *evaluator.Cost) corev1.ResourceList {
	if cost == nil || len(a.names[resource]) == 0 || !a.Scopes.Match(cost) {
		return nil
	}
	return positive(cost.Usage, a.names[resource])
}

// occupied is what a Workload cannot have.
func (a *account) occupied() corev1.ResourceList {
	occupied := maps.Clone(a.missing)
	add(occupied, a.hostUsed)
	raise(occupied, a.used)
	return occupied
}

// Limited returns the resources that any quota counts.
func (l *Ledger) Limited() sets.Set[schema.GroupResource] {
	limited := sets.New[schema.GroupResource]()
	for _, a := range l.accounts {
		for resource := range a.names {
			limited.Insert(resource)
		}
	}
	return limited
}

// Hard is nil for a quota that has not been set.
func (l *Ledger) Hard(quota Quota) corev1.ResourceList {
	if a := l.accounts[quota]; a != nil {
		return a.Hard
	}
	return nil
}

// Usage is what a quota has used. Each list has all its limits that are counted, and no others.
type Usage struct {
	Total       corev1.ResourceList
	ByNamespace map[string]corev1.ResourceList
}

// Usage is empty for a quota that has not been set.
func (l *Ledger) Usage(quota Quota) Usage {
	a := l.accounts[quota]
	if a == nil {
		return Usage{}
	}
	withZeros := func(sum corev1.ResourceList) corev1.ResourceList {
		list := make(corev1.ResourceList, len(a.Hard))
		for counted, names := range a.names {
			for i := 0; l.counted.Has(counted) && i < len(names); i++ {
				list[names[i]] = cmp.Or(sum[names[i]].DeepCopy(), resource.Quantity{Format: resource.DecimalSI})
			}
		}
		return list
	}
	usage := Usage{Total: withZeros(a.used), ByNamespace: make(map[string]corev1.ResourceList, len(a.shares))}
	for namespace, sh := range a.shares {
		usage.ByNamespace[namespace] = withZeros(sh.here)
	}
	return usage
}
