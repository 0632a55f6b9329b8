package kv

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const metricPrefix = "sluice_storage_"

// CommitMetrics counts an engine's commits that change something.
type CommitMetrics struct{ duration, writes prometheus.Histogram }

// NewCommitMetrics returns them at zero.
func NewCommitMetrics() CommitMetrics {
	return CommitMetrics{
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "commit_duration_seconds", Help: "Time from the start of a transaction until it is synced.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
		writes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "writes_per_commit", Help: "Writes that share one commit.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 10),
		}),
	}
}

// Observe counts a commit that has just ended.
func (m CommitMetrics) Observe(began time.Time, writes int) {
	m.duration.Observe(time.Since(began).Seconds())
	m.writes.Observe(float64(writes))
}

// Collectors returns the metrics that every engine has.
func (m CommitMetrics) Collectors(s Store, queued, watchers func() int) []prometheus.Collector {
	return []prometheus.Collector{
		m.duration,
		m.writes,
		Gauge("queued_writes", "Writes that wait for the next commit.", func() float64 { return float64(queued()) }),
		Gauge("watchers", "Open watches on the log. On etcd, the clients of one kind share one.", func() float64 { return float64(watchers()) }),
		Gauge("revision", "Revision of the newest durable write.", func() float64 { return float64(s.Revision()) }),
		Gauge("compacted_revision", "Oldest revision that can still be read.", func() float64 { return float64(s.CompactRevision()) }),
	}
}

// Gauge is one of an engine's metrics.
func Gauge(name, help string, value func() float64) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, value)
}
