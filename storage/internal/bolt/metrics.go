package bolt

import (
	"math"
	"os"

	"github.com/prometheus/client_golang/prometheus"
)

const metricPrefix = "sluice_storage_"

// commitMetrics counts the commits that reach the disk.
type commitMetrics struct{ duration, writes prometheus.Histogram }

func newCommitMetrics() commitMetrics {
	return commitMetrics{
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

// Collectors returns the store's metrics, registered nowhere.
func (s *Store) Collectors() []prometheus.Collector {
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, value)
	}
	path := s.db.Path()
	return []prometheus.Collector{
		s.commits.duration,
		s.commits.writes,
		gauge("queued_writes", "Writes that wait for the next commit.", func() float64 { return float64(len(s.requests)) }),
		gauge("revision", "Revision of the newest durable write.", func() float64 { return float64(s.Revision()) }),
		gauge("compacted_revision", "Oldest revision that can still be read.", func() float64 { return float64(s.CompactRevision()) }),
		gauge("file_size_bytes", "Size of the database file.", func() float64 {
			info, err := os.Stat(path)
			if err != nil {
				return math.NaN()
			}
			return float64(info.Size())
		}),
		gauge("used_bytes", "Size of the pages that hold objects and their history.", func() float64 { return float64(s.space.used.Load()) }),
		gauge("quota_bytes", "Used size from which creations are refused.", func() float64 { return float64(s.options.Quota) }),
		gauge("full", "1 while the quota or the disk leaves no room for creations.", func() float64 {
			if s.space.full.Load() {
				return 1
			}
			return 0
		}),
		gauge("watchers", "Open watches on the log. Clients that a watch cache serves share one.", func() float64 {
			s.watchers.Lock()
			defer s.watchers.Unlock()
			return float64(len(s.watchers.open))
		}),
	}
}
