package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/storage"
)

const (
	// A smaller quota is most likely a number without its unit.
	minQuota          = 1 << 20
	defaultBackupKeep = 7
)

// StorageOptions bounds the database, and has it backed up.
type StorageOptions struct {
	// Quota is the size in bytes from which creates are refused, or 0 for none.
	Quota int64
	// CompactionInterval is how long history is kept at least. 0 stands for five minutes.
	CompactionInterval time.Duration
	// EventTTL is how long a standalone server keeps an Event. 0 stands for an hour.
	EventTTL time.Duration
	// BackupInterval is 0 for no periodic backups.
	BackupInterval time.Duration
	// BackupDir is empty for "backups" in the data directory.
	BackupDir string
	// BackupKeep is how many periodic backups are kept.
	BackupKeep int
}

// EtcdOptions puts the database in etcd, where several replicas can share it.
type EtcdOptions struct {
	// Servers are URLs. Without any, the database is a file in the data directory.
	Servers []string
	// CAFile verifies the servers, and CertFile and KeyFile are shown to them.
	CAFile, CertFile, KeyFile string
	// Prefix is empty for /sluice.
	Prefix string
}

func defaultStorageOptions() StorageOptions {
	return StorageOptions{Quota: 2 << 30, BackupKeep: defaultBackupKeep}
}

func (o *StorageOptions) addFlags(flags *pflag.FlagSet) {
	flags.Var((*byteSize)(&o.Quota), "storage-quota", "Size of the database's contents from which creates are refused; 0 for no limit but the disk.")
	flags.DurationVar(&o.CompactionInterval, "compaction-interval", o.CompactionInterval, "How long history is kept at least, for watches and paged lists. (default 5m)")
	flags.DurationVar(&o.EventTTL, "event-ttl", o.EventTTL, "How long a standalone server keeps an Event after its last write. (default 1h)")
	flags.DurationVar(&o.BackupInterval, "backup-interval", o.BackupInterval, "Time between periodic backups, such as 6h. (default none)")
	flags.StringVar(&o.BackupDir, "backup-dir", o.BackupDir, "Directory for periodic backups, best on another disk. (default backups, in the data directory)")
	flags.IntVar(&o.BackupKeep, "backup-keep", o.BackupKeep, "How many periodic backups to keep.")
}

// byteSize is a flag that takes a quantity.
type byteSize int64

func (b *byteSize) Type() string { return "SIZE" }
func (b *byteSize) String() string {
	return resource.NewQuantity(int64(*b), resource.BinarySI).String()
}

func (b *byteSize) Set(text string) error {
	if problem := limits.QuantityProblem(text); problem != "" {
		return errors.New(problem)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.AsApproximateFloat64() > 1<<62 {
		return errors.New("want a size such as 512Mi or 2Gi")
	}
	*b = byteSize(quantity.Value())
	return nil
}

// complete checks the options, and makes the directory absolute.
func (o StorageOptions) complete(dataDir string, attached, onEtcd bool) (_ StorageOptions, err error) {
	switch {
	case onEtcd && o.Quota != 0 && o.Quota != defaultStorageOptions().Quota:
		return o, errors.New("--storage-quota has no effect with --etcd-servers; set etcd's --quota-backend-bytes")
	case o.Quota != 0 && o.Quota < minQuota:
		return o, fmt.Errorf("--storage-quota is %d bytes, and must be at least 1Mi, or 0 for none", o.Quota)
	case o.CompactionInterval != 0 && o.CompactionInterval < time.Second:
		return o, errors.New("--compaction-interval must be at least 1s")
	case o.EventTTL != 0 && o.EventTTL < time.Second:
		return o, errors.New("--event-ttl must be at least 1s")
	case o.EventTTL != 0 && attached:
		return o, errors.New("--event-ttl has no effect on a cluster, whose API server keeps the Events")
	case o.BackupInterval == 0 && (o.BackupDir != "" || o.BackupKeep != 0 && o.BackupKeep != defaultBackupKeep):
		return o, errors.New("--backup-dir and --backup-keep have no effect without --backup-interval")
	case o.BackupInterval == 0:
		return o, nil
	case o.BackupInterval < time.Second:
		return o, errors.New("--backup-interval must be at least 1s")
	case o.BackupKeep < 1:
		return o, errors.New("--backup-keep must be at least 1")
	}
	o.BackupDir, err = filepath.Abs(cmp.Or(o.BackupDir, filepath.Join(dataDir, "backups")))
	return o, err
}

func (m *Master) runStorage(ctx context.Context) (_ runFunc, err error) {
	o := storage.Options{Quota: m.config.storage.Quota, CompactionInterval: m.config.storage.CompactionInterval, Log: klog.FromContext(ctx)}
	if m.config.onEtcd() {
		m.store, err = o.OpenEtcd(ctx, m.config.etcd)
	} else {
		m.store, err = o.Open(m.config.dataDir)
	}
	return m.store.Run, err
}

// runBackups comes last, so that the first backup has the authority and the manifests.
func (m *Master) runBackups(context.Context) (runFunc, error) {
	o := m.config.storage
	if o.BackupInterval == 0 {
		return nil, nil
	}
	if err := os.MkdirAll(o.BackupDir, 0o700); err != nil {
		return nil, fmt.Errorf("--backup-dir: %w", err)
	}
	return func(ctx context.Context) error {
		m.store.KeepBackups(ctx, o.BackupDir, o.BackupInterval, o.BackupKeep)
		return nil
	}, nil
}
