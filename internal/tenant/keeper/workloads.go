package keeper

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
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
	return evaluator.DemandOf(w, counts, evaluator.Defaults{
		LimitRanges:     client.List[*corev1.LimitRange](k.config.Cache, w.Namespace),
		RuntimeClasses:  client.List[*nodev1.RuntimeClass](k.config.Cache, ""),
		PriorityClasses: client.List[*schedulingv1.PriorityClass](k.config.Cache, ""),
	})
}

// followWorkload charges every admission that is stored, whoever decided it and whatever the limits.
func (k *Keeper) followWorkload(w *kueue.Workload, gone bool) {
	switch {
	case !gone && workload.HoldsQuota(w):
		k.ledger.Reserve(identify(w), k.demandOf(w, evaluator.AdmittedCounts(w)))
	case !gone && k.assumed.Has(w.UID) && !workload.Is(w, kueue.WorkloadFinished):
		// This version is from before the admission.
		return
	default:
		k.ledger.Unreserve(identify(w))
	}
	k.assumed.Delete(w.UID)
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
		// If somebody else has admitted the Workload meanwhile, the write will fail, and theirs must stand.
		if obstacles = k.ledger.Obstacles(id, demand, nil); len(obstacles) == 0 && len(k.sources) > 0 && !k.ledger.IsReserved(id) {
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
