package metrics

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// family is a counter or histogram, without the prefix and the labels that say whose it is.
type family struct {
	name, help string
	labels     []string
	// buckets is how many a histogram has.
	buckets int
}

// These are never changed. The names, labels and buckets are Kueue's.
var (
	byClass         = []string{"priority_class"}
	byCauseAndClass = []string{"reason", "underlying_cause", "priority_class"}

	reservedTotal = &family{"quota_reserved_workloads_total", "Reservations of quota.", byClass, 0}
	admittedTotal = &family{"admitted_workloads_total", "Admissions.", byClass, 0}
	finishedTotal = &family{"finished_workloads_total", "Workloads that have finished.", byClass, 0}
	evictedTotal  = &family{"evicted_workloads_total", "Evictions of Workloads that held quota.", byCauseAndClass, 0}
	evictedOnce   = &family{
		"evicted_workloads_once_total", "Evictions that were a Workload's first for that reason and cause.",
		[]string{"reason", "detailed_reason", "priority_class"}, 0,
	}
	preemptedTotal = &family{"preempted_workloads_total", "Workloads preempted in favour of one in this queue.", []string{"reason"}, 0}

	reservationWait    = &family{"quota_reserved_wait_time_seconds", "Time from arrival or requeuing to the reservation.", byClass, 14}
	admissionWait      = &family{"admission_wait_time_seconds", "Time from arrival or requeuing to admission.", byClass, 16}
	localAdmissionWait = &family{admissionWait.name, admissionWait.help, byClass, 14}
	checksWait         = &family{"admission_checks_wait_time_seconds", "Time from the reservation to admission, with admission checks.", byClass, 14}
	readyWait          = &family{"ready_wait_time_seconds", "Time from arrival or requeuing to ready pods.", byClass, 14}
	startWait          = &family{"admitted_until_ready_wait_time_seconds", "Time from admission to ready pods.", byClass, 14}
	runBeforeEviction  = &family{
		"pods_ready_to_evicted_time_seconds", "Time from ready pods to an eviction.", []string{"reason", "underlying_cause"}, 14,
	}
)

// account has the counters and histograms of one queue or cohort, so that they go when it goes.
// A nil account counts nothing.
type account struct {
	prefix string
	owner  prometheus.Labels
	series map[seriesKey]prometheus.Metric
}

type seriesKey struct {
	family *family
	values [3]string
}

func newAccount(prefix string, owner prometheus.Labels) *account {
	maps.Copy(owner, role())
	return &account{prefix: prefix, owner: owner, series: map[seriesKey]prometheus.Metric{}}
}

func (a *account) count(f *family, values ...string) {
	if a != nil {
		a.open(f, values).(prometheus.Counter).Inc()
	}
}

func (a *account) observe(f *family, d time.Duration, values ...string) {
	if a != nil {
		// The start may be by another machine's clock.
		a.open(f, values).(prometheus.Histogram).Observe(max(0, d).Seconds())
	}
}

func (a *account) open(f *family, values []string) prometheus.Metric {
	key := seriesKey{family: f}
	copy(key.values[:], values)
	metric := a.series[key]
	if metric != nil {
		return metric
	}
	labels := maps.Clone(a.owner)
	for i, name := range f.labels {
		labels[name] = key.values[i]
	}
	if f.buckets == 0 {
		metric = prometheus.NewCounter(prometheus.CounterOpts{Name: a.prefix + f.name, Help: f.help, ConstLabels: labels})
	} else {
		metric = prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: a.prefix + f.name, Help: f.help, ConstLabels: labels,
			Buckets: append([]float64{1}, prometheus.ExponentialBuckets(2.5, 2, f.buckets-1)...),
		})
	}
	a.series[key] = metric
	return metric
}
