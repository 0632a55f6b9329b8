package keeper

import (
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// Draft returns a copy of the ledger for a dry run. Nothing that is done to it reaches the keeper.
func (k *Keeper) Draft() (draft ledger.Draft) {
	k.locked(func() { draft = k.ledger.Draft() })
	return draft
}

// Identify is how a ledger knows a Workload.
func Identify(w *kueue.Workload) ledger.Workload { return identify(w) }

// DemandOf is what that many of a Workload's pods cost.
func (k *Keeper) DemandOf(w *kueue.Workload, counts evaluator.Counts) evaluator.Demand {
	return k.demandOf(w, counts)
}
