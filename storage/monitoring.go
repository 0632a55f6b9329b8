package storage

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"sluice.dev/sluice/storage/internal/kv"
)

// Collectors returns the metrics sluice_storage_*, registered nowhere.
func (s *Store) Collectors() []prometheus.Collector {
	return append(s.engine.Collectors(), s.lastBackup)
}

func newLastBackupGauge() prometheus.Gauge {
	return prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "sluice_storage_last_backup_timestamp_seconds", Help: "When the newest periodic backup was taken, or 0.",
	})
}

// CheckReads fails if the database cannot be read, for a cause that a restart may cure. An outage of etcd is none.
func (s *Store) CheckReads(ctx context.Context) error {
	if s.shared {
		return s.engine.Err()
	}
	_, err := s.engine.Read(ctx, kv.Query{Range: kv.Prefix(privatePrefix)})
	return err
}

// CheckWrites fails if the writes before it do not finish in time. It stores nothing.
func (s *Store) CheckWrites(ctx context.Context) error {
	// This takes a quorum too, and adds nothing to etcd's log.
	if s.shared {
		_, err := s.Sync(ctx)
		return err
	}
	// The deletion of an absent key takes its turn with the writer, and needs no sync of its own.
	_, err := s.engine.Write(ctx, kv.Write{Key: "/absent", Delete: true})
	return err
}
