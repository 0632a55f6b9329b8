package keeper

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/workload"
)

func identify(w *kueue.Workload) ledger.Workload {
	return ledger.Workload{Namespace: w.Namespace, UID: w.UID, Gangs: workload.GangsOf(w)}
}

func (k *Keeper) demandOf(w *kueue.Workload, counts evaluator.Counts) evaluator.Demand {
	// A Pod that is queued by itself has passed the quotas already, and is never replaced.
	if owner := metav1.GetControllerOfNoCopy(w); k.config.Cluster != nil && owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod" {
		counts = nil
	}
	return evaluator.DemandOf(w, counts, evaluator.Defaults{
		LimitRanges:     client.List[*corev1.LimitRange](k.config.Cache, w.Namespace),
		RuntimeClasses:  client.List[*nodev1.RuntimeClass](k.config.Cache, ""),
		PriorityClasses: client.List[*schedulingv1.PriorityClass](k.config.Cache, ""),
	})
}

// followWorkload charges every admission that is stored, whoever decided it and whatever the limits. That settles
// one that was assumed: a new version either is its result, or has made its compare-and-swap impossible.
func (k *Keeper) followWorkload(w *kueue.Workload, gone bool) {
	if k.assumed.Delete(w.UID); gone || !workload.HoldsQuota(w) {
		k.ledger.Unreserve(identify(w))
	} else {
		k.ledger.Reserve(identify(w), k.demandOf(w, evaluator.AdmittedCounts(w)))
	}
}

// reprice follows a change to what the host fills in, in one namespace or, without one, in all.
func (k *Keeper) reprice(namespace string) {
	workloads := client.List[*kueue.Workload](k.config.Cache, namespace)
	if namespace == "" {
		workloads = client.ListAll[*kueue.Workload](k.config.Cache)
	}
	for _, w := range workloads {
		if workload.HoldsQuota(w) {
			k.followWorkload(w, false)
		}
	}
}

// HoldsBackWorkloads reports whether any quota has a say in the admissions of a namespace.
func (k *Keeper) HoldsBackWorkloads(namespace string) (holds bool) {
	k.locked(func() { holds = k.ledger.HoldsBackWorkloads(namespace) })
	return holds
}

// Obstacles is empty if that many of a Workload's pods would fit every quota, with the victims gone.
func (k *Keeper) Obstacles(w *kueue.Workload, counts evaluator.Counts, victims []*kueue.Workload) (obstacles []ledger.Obstacle) {
	demand, gone := k.demandOf(w, counts), make([]ledger.Workload, len(victims))
	for i, victim := range victims {
		gone[i] = identify(victim)
	}
	k.locked(func() { obstacles = k.ledger.Obstacles(identify(w), demand, gone) })
	return obstacles
}

// Reserve charges an admission that is about to be written, unless there are obstacles.
func (k *Keeper) Reserve(w *kueue.Workload, counts evaluator.Counts) (obstacles []ledger.Obstacle) {
	demand, id := k.demandOf(w, counts), identify(w)
	k.locked(func() {
		// If the scheduler is behind, its write will fail, and the ledger has had the version that would settle it.
		cached := k.config.Cache.Lookup(client.KeyOf(w))
		isCurrent := cached != nil && cached.GetResourceVersion() == w.ResourceVersion
		if obstacles = k.ledger.Obstacles(id, demand, nil); len(obstacles) == 0 && len(k.sources) > 0 && isCurrent {
			k.assumed.Insert(w.UID)
			k.ledger.Reserve(id, demand)
		}
	})
	return obstacles
}

// Unreserve undoes Reserve for an admission that was not stored.
func (k *Keeper) Unreserve(w *kueue.Workload) {
	k.locked(func() {
		if k.assumed.Has(w.UID) {
			k.assumed.Delete(w.UID)
			k.ledger.Unreserve(identify(w))
		}
	})
}

// OnEased calls listener with each quota whose obstacles may have gone. It must not block, or call the keeper.
func (k *Keeper) OnEased(listener func(ledger.Quota)) {
	k.locked(func() { k.onEased = append(k.onEased, listener) })
}
