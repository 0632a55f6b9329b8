package bolt

import (
	"math"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"sluice.dev/sluice/storage/internal/kv"
)

// Collectors returns the store's metrics, registered nowhere.
func (s *Store) Collectors() []prometheus.Collector {
	path := s.db.Path()
	watchers := func() int {
		s.watchers.Lock()
		defer s.watchers.Unlock()
		return len(s.watchers.open)
	}
	return append(s.commits.Collectors(s, func() int { return len(s.requests) }, watchers),
		kv.Gauge("file_size_bytes", "Size of the database file.", func() float64 {
			info, err := os.Stat(path)
			if err != nil {
				return math.NaN()
			}
			return float64(info.Size())
		}),
		kv.Gauge("used_bytes", "Size of the pages that hold objects and their history.", func() float64 { return float64(s.space.used.Load()) }),
		kv.Gauge("quota_bytes", "Used size from which creations are refused.", func() float64 { return float64(s.options.Quota) }),
		kv.Gauge("full", "1 while the quota or the disk leaves no room for creations.", func() float64 {
			if s.space.full.Load() {
				return 1
			}
			return 0
		}),
	)
}
