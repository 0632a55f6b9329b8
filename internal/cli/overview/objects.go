package overview

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
)

// objects is what an Overview is made from.
type objects struct {
	cohorts       map[string]*kueue.Cohort
	clusterQueues map[string]*kueue.ClusterQueue
	localQueues   map[types.NamespacedName]*kueue.LocalQueue
	tenantQuotas  map[string]*quotav1.ClusterResourceQuota
	workloads     map[types.NamespacedName]*Workload
	nodeGroups    map[string]*v1alpha1.NodeGroup
	noFits        map[types.NamespacedName]noFit
	// positions count from 1.
	positions map[types.NamespacedName]int
	notes     []string
	// seesClusterQueues says that one which is not here does not exist.
	seesClusterQueues bool
}

func newObjects() *objects {
	return &objects{
		cohorts: map[string]*kueue.Cohort{}, clusterQueues: map[string]*kueue.ClusterQueue{},
		localQueues: map[types.NamespacedName]*kueue.LocalQueue{}, tenantQuotas: map[string]*quotav1.ClusterResourceQuota{},
		workloads: map[types.NamespacedName]*Workload{}, positions: map[types.NamespacedName]int{},
		noFits: map[types.NamespacedName]noFit{}, nodeGroups: map[string]*v1alpha1.NodeGroup{},
	}
}

// store keeps an object, or forgets it.
func (o *objects) store(object runtime.Object, exists bool) {
	switch object := object.(type) {
	case *kueue.Cohort:
		set(o.cohorts, object.Name, object, exists)
	case *kueue.ClusterQueue:
		set(o.clusterQueues, object.Name, object, exists)
	case *kueue.LocalQueue:
		set(o.localQueues, types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, object, exists)
	case *quotav1.ClusterResourceQuota:
		set(o.tenantQuotas, object.Name, object, exists)
	case *quotav1.AppliedClusterResourceQuota:
		set(o.tenantQuotas, object.Name, (*quotav1.ClusterResourceQuota)(object), exists)
	case *v1alpha1.NodeGroup:
		set(o.nodeGroups, object.Name, object, exists)
	case *v1alpha1.Placement:
		o.storePlacement(object, exists)
	case *kueue.Workload:
		set(o.workloads, types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, new(summarize(object)), exists)
	}
}

func set[K comparable, V any](m map[K]V, key K, value V, exists bool) {
	if exists {
		m[key] = value
	} else {
		delete(m, key)
	}
}

// overview shares nothing with the objects that store would change.
func (o *objects) overview() *Overview {
	view := &Overview{ClusterQueues: []*ClusterQueue{}, TenantQuotas: []TenantQuota{}, Notes: slices.Clone(o.notes)}
	cohorts, queues := newForest(o.cohorts), map[string]*ClusterQueue{}
	for _, name := range slices.Sorted(maps.Keys(o.clusterQueues)) {
		q := newClusterQueue(o.clusterQueues[name])
		queues[name] = q
		view.Add(q.Counts)
		siblings := &view.ClusterQueues
		if cohort := o.clusterQueues[name].Spec.CohortName; cohort != "" {
			siblings = &cohorts.cohort(string(cohort)).ClusterQueues
		}
		*siblings = append(*siblings, q)
	}
	view.Cohorts = cohorts.roots()

	for _, local := range slices.SortedFunc(maps.Values(o.localQueues), compareLocalQueues) {
		if q := queues[string(local.Spec.ClusterQueue)]; q != nil {
			q.LocalQueues = append(q.LocalQueues, newLocalQueue(local))
		} else if o.seesClusterQueues {
			view.Notes = append(view.Notes, fmt.Sprintf("LocalQueue %s/%s leads to ClusterQueue %s, which does not exist.", local.Namespace, local.Name, local.Spec.ClusterQueue))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.tenantQuotas)) {
		view.TenantQuotas = append(view.TenantQuotas, newTenantQuota(o.tenantQuotas[name]))
	}

	view.NodeGroups, view.Unplaced = o.sortedNodeGroups(), o.unplaced()
	view.Workloads = o.sortedWorkloads()
	for rest := view.Workloads; len(rest) > 0; {
		name := rest[0].ClusterQueue
		take := func(belongs func(*Workload) bool) (taken []Workload) {
			n := 0
			for n < len(rest) && rest[n].ClusterQueue == name && belongs(&rest[n]) {
				n++
			}
			taken, rest = rest[:n:n], rest[n:]
			return taken
		}
		holding := take(func(w *Workload) bool { return w.State.rank() < Waiting.rank() })
		queued := take(func(w *Workload) bool { return w.State == Waiting })
		take(func(*Workload) bool { return true })
		if q := queues[name]; q != nil {
			q.Holding, q.Queued = holding, queued
		}
	}
	return view
}

func (o *objects) sortedWorkloads() []Workload {
	// Sorting pointers is several times as fast.
	placed, order := make([]Workload, 0, len(o.workloads)), make([]*Workload, 0, len(o.workloads))
	for name, stored := range o.workloads {
		placed = append(placed, *stored)
		w := &placed[len(placed)-1]
		if local := o.localQueues[types.NamespacedName{Namespace: w.Namespace, Name: w.LocalQueue}]; local != nil && w.ClusterQueue == "" {
			w.ClusterQueue = string(local.Spec.ClusterQueue)
		}
		if w.State == Waiting {
			w.Position = o.positions[name]
		}
		if why, waits := o.noFits[name]; waits {
			w.noteNoFit(why)
		}
		order = append(order, w)
	}
	slices.SortFunc(order, compareWorkloads)
	sorted := make([]Workload, len(order))
	for i, w := range order {
		sorted[i] = *w
	}
	return sorted
}

func newLocalQueue(object *kueue.LocalQueue) LocalQueue {
	status := object.Status
	q := LocalQueue{Namespace: object.Namespace, Name: object.Name, Counts: countsOf(status.AdmittedWorkloads, status.ReservingWorkloads, status.PendingWorkloads)}
	if ptr.Deref(object.Spec.StopPolicy, kueue.None) != kueue.None {
		q.Problem = "stopped"
	}
	return q
}

func newTenantQuota(object *quotav1.ClusterResourceQuota) TenantQuota {
	q, hard := TenantQuota{Name: object.Name, Namespaces: []string{}, Limits: []Limit{}}, object.Spec.Quota.Hard
	for _, part := range object.Status.Namespaces {
		q.Namespaces = append(q.Namespaces, part.Namespace)
	}
	for _, name := range slices.SortedFunc(maps.Keys(hard), CompareResources) {
		q.Limits = append(q.Limits, Limit{Resource: name, Used: object.Status.Total.Used[name], Hard: hard[name]})
	}
	return q
}
