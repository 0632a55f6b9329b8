package decision

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/scheduler/plugin"
)

// TenantPlugin is the plugin for tenant quotas. It is the only one whose accounts a Fork can copy.
type TenantPlugin interface {
	// Draft returns the plugin with accounts of its own, and with another Handle.Wake.
	Draft(wake func(keys ...string)) Tenants
}

// Tenants is the tenant quotas of a Fork.
type Tenants interface {
	TenantPlugin
	plugin.Reserver
	Balances(plugin.Candidate) []ledger.Balance
	// End takes away a Workload's reservation and its Pods, and EndAll everything that counts.
	End(*kueue.Workload)
	EndAll()
	SetHard(ledger.Quota, corev1.ResourceList)
}

// loan is a Fork's use of the plugins from outside.
type loan struct {
	onOwner func(call func())
	// live is what their Views show. It may be touched only within a call.
	live, forked map[reflect.Type]*shelf
}

// call has the Views show the fork for as long as it lasts.
func (l loan) call(ask func()) {
	l.onOwner(func() {
		swap := func() {
			for kind, shelf := range l.live {
				shelf.objects, l.forked[kind].objects = l.forked[kind].objects, shelf.objects
			}
		}
		swap()
		defer swap()
		ask()
	})
}

// borrowed is no Reserver, whatever the plugin is: a dry run must leave the plugin's accounts alone.
type borrowed struct {
	loan   loan
	plugin plugin.WorkloadFilter
}

func (l loan) workloadFilter(filter plugin.WorkloadFilter) plugin.WorkloadFilter {
	if again, ok := filter.(borrowed); ok {
		filter = again.plugin
	}
	return borrowed{l, filter}
}

func (b borrowed) Judges(w *kueue.Workload) (judges bool) {
	b.loan.call(func() { judges = b.plugin.Judges(w) })
	return judges
}

func (b borrowed) Filter(c plugin.Candidate) (verdict plugin.Verdict) {
	b.loan.call(func() { verdict = b.plugin.Filter(c) })
	return verdict
}

// nodePlugin leaves the built-in ones as they are, which have no state. Only they have Reads.
func (l loan) nodePlugin(p nodefit.Plugin) nodefit.Plugin {
	if p.Reads != nil {
		return p
	}
	return nodefit.Plugin{Name: p.Name, Prepare: func(c *nodefit.Candidate) nodefit.Check {
		check := p.Prepare(c)
		return func(n *nodefit.Node, count int32) (verdict nodefit.Verdict) {
			l.call(func() { verdict = check(n, count) })
			return verdict
		}
	}}
}

// outsider returns the plugin of a Fork's judge if that is a WorkloadFilter from outside, and else nil.
func outsider(j judge) plugin.WorkloadFilter {
	if j, ok := j.(*pluginJudge); ok {
		if b, ok := j.plugin.(borrowed); ok {
			return b.plugin
		}
	}
	return nil
}
