// Package tenantquota holds a Workload back until all its pods fit what remains of every ClusterResourceQuota and
// ResourceQuota on its namespace, so that no job starts only to have some of its pods refused.
package tenantquota

import (
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/scheduler/plugin"
)

// Registration makes a plugin that draws on a term's ledger.
func Registration(quotas *keeper.Keeper) plugin.Registration {
	return plugin.Registration{Name: "TenantQuota", New: func(handle plugin.Handle) (plugin.Plugin, error) {
		quotas.OnEased(func(quota ledger.Quota) { handle.Wake(quota.String()) })
		return tenantQuota{quotas}, nil
	}}
}

type tenantQuota struct{ quotas *keeper.Keeper }

var _ plugin.Reserver = tenantQuota{}

func (t tenantQuota) Judges(w *kueue.Workload) bool { return t.quotas.HoldsBackWorkloads(w.Namespace) }

// Filter lets a Workload take the place of the victims that its queue needs anyway, if they are the same tenant's.
func (t tenantQuota) Filter(c plugin.Candidate) plugin.Verdict {
	return verdictOf(t.quotas.Obstacles(c.Workload, countsOf(c), c.Victims))
}

func (t tenantQuota) Reserve(c plugin.Candidate) plugin.Verdict {
	return verdictOf(t.quotas.Reserve(c.Workload, countsOf(c)))
}

func (t tenantQuota) Unreserve(w *kueue.Workload) { t.quotas.Unreserve(w) }

func countsOf(c plugin.Candidate) evaluator.Counts {
	counts := make(evaluator.Counts, len(c.PodSets))
	for i, set := range c.PodSets {
		counts[i] = set.Count
	}
	return counts
}

// verdictOf never asks for more victims: a quota is no reason to stop work that runs.
func verdictOf(obstacles []ledger.Obstacle) plugin.Verdict {
	if len(obstacles) == 0 {
		return plugin.Verdict{}
	}
	verdict := plugin.Verdict{Code: plugin.Unresolvable, StepsAside: true, Shared: true}
	var reasons []string
	for _, obstacle := range obstacles {
		reasons, verdict.WaitsFor = append(reasons, obstacle.Reason), append(verdict.WaitsFor, obstacle.Quota.String())
		verdict.Shared = verdict.Shared && !obstacle.Particular
	}
	verdict.Reason = strings.Join(reasons, "; ")
	return verdict
}
