package tenantquota

import (
	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/plugin"
)

var _ decision.TenantPlugin = tenantQuota{}

func (t tenantQuota) Draft(wake func(keys ...string)) decision.Tenants {
	return OnDraft(t.quotas.Draft(), t.quotas.DemandOf, wake)
}

// OnDraft returns the plugin for a copy of the ledger.
func OnDraft(accounts ledger.Draft, demandOf func(*kueue.Workload, evaluator.Counts) evaluator.Demand, wake func(keys ...string)) decision.Tenants {
	return draft{accounts, demandOf, wake}
}

type draft struct {
	accounts ledger.Draft
	demandOf func(*kueue.Workload, evaluator.Counts) evaluator.Demand
	wake     func(keys ...string)
}

func (d draft) Draft(wake func(keys ...string)) decision.Tenants {
	return OnDraft(d.accounts.Draft(), d.demandOf, wake)
}

func (d draft) Judges(w *kueue.Workload) bool { return d.accounts.HoldsBackWorkloads(w.Namespace) }

func (d draft) Filter(c plugin.Candidate) plugin.Verdict {
	var victims []ledger.Workload
	for _, victim := range c.Victims {
		victims = append(victims, keeper.Identify(victim))
	}
	return verdictOf(d.accounts.Obstacles(keeper.Identify(c.Workload), d.demandOf(c.Workload, countsOf(c)), victims))
}

func (d draft) Reserve(c plugin.Candidate) plugin.Verdict {
	verdict := d.Filter(c)
	if verdict.Code == plugin.Fits {
		d.accounts.Reserve(keeper.Identify(c.Workload), d.demandOf(c.Workload, countsOf(c)))
		d.tell()
	}
	return verdict
}

func (d draft) Balances(c plugin.Candidate) []ledger.Balance {
	return d.accounts.Balances(keeper.Identify(c.Workload), d.demandOf(c.Workload, countsOf(c)))
}

func (d draft) Unreserve(w *kueue.Workload) {
	d.accounts.Unreserve(keeper.Identify(w))
	d.tell()
}

func (d draft) End(w *kueue.Workload) {
	d.accounts.End(keeper.Identify(w))
	d.tell()
}

func (d draft) EndAll() {
	d.accounts.EndAll()
	d.tell()
}

func (d draft) SetHard(quota ledger.Quota, hard corev1.ResourceList) {
	d.accounts.SetHard(quota, hard)
	d.tell()
}

func (d draft) tell() {
	for _, quota := range d.accounts.TakeEased() {
		d.wake(quota.String())
	}
}
