package config

import (
	"time"

	"github.com/spf13/pflag"
)

// Quotas tunes the controllers of tenant quotas. master.QuotaOptions describes the fields.
type Quotas struct {
	ClusterWorkers          int
	ClusterRecountPeriod    time.Duration
	NamespacedWorkers       int
	NamespacedRecountPeriod time.Duration
	ResyncPeriod            time.Duration
}

// DefaultQuotas has OpenShift's values.
func DefaultQuotas() Quotas {
	return Quotas{
		ClusterWorkers: 5, ClusterRecountPeriod: 5 * time.Minute,
		NamespacedWorkers: 5, NamespacedRecountPeriod: 5 * time.Minute,
		ResyncPeriod: 12 * time.Hour,
	}
}

// AddFlags binds a flag to each field.
func (q *Quotas) AddFlags(flags *pflag.FlagSet) {
	flags.IntVar(&q.ClusterWorkers, "cluster-quota-workers", q.ClusterWorkers, "ClusterResourceQuotas whose status may be written at once.")
	flags.DurationVar(&q.ClusterRecountPeriod, "cluster-quota-recount-period", q.ClusterRecountPeriod, "How often each ClusterResourceQuota's usage is summed afresh.")
	flags.IntVar(&q.NamespacedWorkers, "resource-quota-workers", q.NamespacedWorkers, "ResourceQuotas whose status may be written at once.")
	flags.DurationVar(&q.NamespacedRecountPeriod, "resource-quota-recount-period", q.NamespacedRecountPeriod, "How often each ResourceQuota's usage is summed afresh.")
	flags.DurationVar(&q.ResyncPeriod, "quota-resync-period", q.ResyncPeriod, "How often the host's objects that quotas count are listed again.")
}

// OrDefaults replaces each value that is not positive, and adds a warning for it.
func (q Quotas) OrDefaults(warnings *Warnings) Quotas {
	defaults := DefaultQuotas()
	return Quotas{
		ClusterWorkers:          positiveOr(q.ClusterWorkers, defaults.ClusterWorkers, "--cluster-quota-workers", warnings),
		ClusterRecountPeriod:    positiveOr(q.ClusterRecountPeriod, defaults.ClusterRecountPeriod, "--cluster-quota-recount-period", warnings),
		NamespacedWorkers:       positiveOr(q.NamespacedWorkers, defaults.NamespacedWorkers, "--resource-quota-workers", warnings),
		NamespacedRecountPeriod: positiveOr(q.NamespacedRecountPeriod, defaults.NamespacedRecountPeriod, "--resource-quota-recount-period", warnings),
		ResyncPeriod:            positiveOr(q.ResyncPeriod, defaults.ResyncPeriod, "--quota-resync-period", warnings),
	}
}
