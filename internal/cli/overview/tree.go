package overview

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func newClusterQueue(object *kueue.ClusterQueue) *ClusterQueue {
	status := object.Status
	q := &ClusterQueue{
		Name: object.Name, Strategy: object.Spec.QueueingStrategy, Quotas: quotasOf(object.Spec.ResourceGroups),
		Counts: countsOf(status.AdmittedWorkloads, status.ReservingWorkloads, status.PendingWorkloads),
	}
	if active := meta.FindStatusCondition(status.Conditions, kueue.ClusterQueueActive); active != nil && active.Status == metav1.ConditionFalse {
		q.Problem = queueProblem(active)
	}
	for _, flavor := range status.FlavorsReservation {
		for _, usage := range flavor.Resources {
			if i := indexOf(q.Quotas, string(flavor.Name), usage.Name); i >= 0 {
				q.Quotas[i].Used, q.Quotas[i].Borrowed = usage.Total, usage.Borrowed
			}
		}
	}
	return q
}

func quotasOf(groups []kueue.ResourceGroup) []Quota {
	quotas := []Quota{}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				quotas = append(quotas, Quota{
					Flavor: string(flavor.Name), Resource: r.Name, Nominal: r.NominalQuota, BorrowingLimit: r.BorrowingLimit, LendingLimit: r.LendingLimit,
				})
			}
		}
	}
	return quotas
}

func indexOf(quotas []Quota, flavor string, name corev1.ResourceName) int {
	return slices.IndexFunc(quotas, func(q Quota) bool { return q.Flavor == flavor && q.Resource == name })
}

// forest is the cohorts that have an object, and those that exist only by being named.
type forest struct {
	cohorts map[string]*Cohort
	parents map[string]string
}

func newForest(objects map[string]*kueue.Cohort) forest {
	f := forest{cohorts: map[string]*Cohort{}, parents: map[string]string{}}
	for name, object := range objects {
		f.cohort(name).Quotas = quotasOf(object.Spec.ResourceGroups)
		if parent := string(object.Spec.ParentName); parent != "" {
			f.parents[name] = f.cohort(parent).Name
		}
	}
	return f
}

func (f forest) cohort(name string) *Cohort {
	if f.cohorts[name] == nil {
		f.cohorts[name] = &Cohort{Name: name, Quotas: []Quota{}}
	}
	return f.cohorts[name]
}

// roots links the cohorts, and sums them up. A cycle is cut above its first cohort by name.
func (f forest) roots() []*Cohort {
	roots := []*Cohort{}
	for _, name := range slices.Sorted(maps.Keys(f.cohorts)) {
		c := f.cohorts[name]
		if f.isInCycle(name) {
			c.Problem = "its parents form a cycle"
			delete(f.parents, name)
		}
		if parent := f.cohorts[f.parents[name]]; parent != nil {
			parent.Cohorts = append(parent.Cohorts, c)
		} else {
			roots = append(roots, c)
		}
	}
	for _, root := range roots {
		root.sum()
		// There is nobody to borrow from, even if a quota was lowered below its use.
		for i := range root.Quotas {
			root.Quotas[i].Borrowed = resource.Quantity{}
		}
	}
	return roots
}

func (f forest) isInCycle(name string) bool {
	at := f.parents[name]
	for steps := len(f.parents); at != "" && at != name && steps > 0; steps-- {
		at = f.parents[at]
	}
	return at == name
}

// pool is what a node may draw on before it borrows, and what it has drawn. Unlike the sums in a Quota, it
// leaves out what those below keep to themselves by a lending limit.
type pool struct{ quota, used resource.Quantity }

// shared is the part that counts in the parent's pool.
func (p pool) shared(lendingLimit *resource.Quantity) pool {
	if lendingLimit == nil {
		return p
	}
	kept := excess(p.quota, *lendingLimit)
	return pool{excess(p.quota, kept), excess(p.used, kept)}
}

// sum adds the subtree to a cohort's own counts and quotas, and returns a pool for each quota.
func (c *Cohort) sum() (pools []pool) {
	for _, own := range c.Quotas {
		pools = append(pools, pool{quota: own.Nominal})
	}
	add := func(child Quota, childPool pool) {
		i := indexOf(c.Quotas, child.Flavor, child.Resource)
		if i < 0 {
			i, c.Quotas, pools = len(c.Quotas), append(c.Quotas, Quota{Flavor: child.Flavor, Resource: child.Resource}), append(pools, pool{})
		}
		q, shared := &c.Quotas[i], childPool.shared(child.LendingLimit)
		pools[i] = pool{plus(pools[i].quota, shared.quota), plus(pools[i].used, shared.used)}
		q.Used, q.Nominal, q.Borrowed = plus(q.Used, child.Used), plus(q.Nominal, child.Nominal), excess(pools[i].used, pools[i].quota)
	}
	for _, child := range c.Cohorts {
		for i, p := range child.sum() {
			add(child.Quotas[i], p)
		}
		c.Add(child.Counts)
	}
	for _, child := range c.ClusterQueues {
		for _, q := range child.Quotas {
			add(q, pool{q.Nominal, q.Used})
		}
		c.Add(child.Counts)
	}
	return pools
}

func compareLocalQueues(a, b *kueue.LocalQueue) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
