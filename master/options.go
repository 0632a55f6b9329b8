package master

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	genericoptions "k8s.io/apiserver/pkg/server/options"

	"sluice.dev/sluice/controllers"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/scheduler"
	"sluice.dev/sluice/scheduler/plugin"
	"sluice.dev/sluice/storage"
)

// Options is what a person chooses. Start from NewOptions.
type Options struct {
	// DataDir holds the database and the administrator's kubeconfig.
	DataDir string
	// BindAddress is an IP address. If it is empty, Sluice listens on loopback, or else where its host can reach it.
	BindAddress string
	// SecurePort is 0 for any free port.
	SecurePort int
	// TLSSANs are further host names and IP addresses for a standalone server's certificate.
	TLSSANs []string
	// Manifests names files and folders to apply at start.
	Manifests []string
	// LocalQueue has a standalone server make a default queue of its machine's CPUs, memory and GPUs.
	LocalQueue bool
	// MemberKubeconfigDir is the only place from which a MultiKueueCluster's kubeconfig is read by its path. It may be empty.
	MemberKubeconfigDir string
	// Controllers takes "*", "name" and "-name".
	Controllers []string
	// Plugins takes "*", "name" and "-name".
	Plugins []string
	// ExtraPlugins are a program's own scheduler plugins. Set them before AddFlags, so that the help names them.
	ExtraPlugins []plugin.Registration
	Settings     SettingsOptions
	RateLimiter  RateLimiterOptions
	Quotas       QuotaOptions
	Placement    PlacementOptions
	Host         HostOptions
	Audit        AuditOptions
	Storage      StorageOptions
	Etcd         EtcdOptions
	Election     ElectionOptions
}

// SettingsOptions names a Configuration file, and has what wins over it.
type SettingsOptions struct {
	// File holds Kueue's Configuration or Sluice's. It may be empty.
	File string
	// FeatureGates is by Kueue's names.
	FeatureGates map[string]bool
	// EnablePprof is nil to leave the choice to the file.
	EnablePprof *bool
	// ProfilingBindAddress is HOST:PORT, or empty for the file's or the default.
	ProfilingBindAddress string
}

// RateLimiterOptions paces the retries of each controller. A value that is not positive stands for its default.
type RateLimiterOptions struct {
	// BaseDelay doubles with each failure on one object, up to MaxDelay.
	BaseDelay, MaxDelay time.Duration
	// QPS and BucketSize limit the retries on all objects together, except those after a conflict.
	QPS        float64
	BucketSize int
}

// QuotaOptions tunes the controllers of tenant quotas. A value that is not positive stands for its default.
type QuotaOptions struct {
	// ClusterWorkers write the status of ClusterResourceQuotas, each of which is summed afresh every ClusterRecountPeriod.
	ClusterWorkers       int
	ClusterRecountPeriod time.Duration
	// NamespacedWorkers and NamespacedRecountPeriod are the same for ResourceQuotas.
	NamespacedWorkers       int
	NamespacedRecountPeriod time.Duration
	// ResyncPeriod is how often the host's objects that quotas count are listed again.
	ResyncPeriod time.Duration
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	return &Options{
		DataDir: datadir.Default(), SecurePort: 10351, Controllers: []string{"*"}, Plugins: []string{"*"},
		RateLimiter: RateLimiterOptions(config.DefaultRateLimiter()), Host: defaultHostOptions(),
		Quotas:    QuotaOptions(config.DefaultQuotas()),
		Placement: PlacementOptions(config.DefaultPlacement()),
		Audit:     defaultAuditOptions(),
		Storage:   defaultStorageOptions(),
		Election:  defaultElectionOptions(),
	}
}

// AddFlags binds a flag to each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.DataDir, "data-dir", o.DataDir, "Directory for the database and admin.kubeconfig.")
	flags.StringVar(&o.BindAddress, "bind-address", o.BindAddress, "IP address to listen on; 0.0.0.0 or :: for all. (default 127.0.0.1; attached, all, unless --advertise-host is localhost)")
	flags.IntVar(&o.SecurePort, "secure-port", o.SecurePort, "Port to serve HTTPS on; 0 for any free one.")
	flags.StringSliceVar(&o.TLSSANs, "tls-san", o.TLSSANs, "Further host `NAME` or IP address that clients reach a standalone server by. May be repeated.")
	flags.StringArrayVar(&o.Manifests, "manifests", o.Manifests, "`PATH` of a YAML or JSON file, or of a folder of them, to apply at start. May be repeated.")
	flags.BoolVar(&o.LocalQueue, "local-queue", o.LocalQueue, "Make a default queue of this machine's CPUs, memory and GPUs, for 'sluice run'. Edits to it are kept.")
	flags.StringVar(&o.MemberKubeconfigDir, "member-kubeconfig-dir", o.MemberKubeconfigDir, "`DIRECTORY` with the kubeconfigs of member clusters, for MultiKueueClusters with locationType Path.")
	flags.StringSliceVar(&o.Controllers, "controllers", o.Controllers,
		"Controllers to run: * for all, NAME for one, *,-NAME for all but one. They are "+strings.Join(controllers.Names(), ", ")+".")
	flags.StringSliceVar(&o.Plugins, "plugins", o.Plugins,
		"Scheduler plugins to use: * for all, NAME for one, *,-NAME for all but one. They are "+strings.Join(scheduler.PluginNames(o.ExtraPlugins), ", ")+".")
	(*config.Options)(&o.Settings).AddFlags(flags)
	(*config.RateLimiter)(&o.RateLimiter).AddFlags(flags)
	(*config.Quotas)(&o.Quotas).AddFlags(flags)
	(*config.Placement)(&o.Placement).AddFlags(flags)
	o.Host.addFlags(flags)
	o.Audit.addFlags(flags)
	o.Storage.addFlags(flags)
	(*storage.Etcd)(&o.Etcd).AddFlags(flags)
	o.Election.addFlags(flags)
}

// Config is Options that have been checked, with the files that they name read.
type Config struct {
	dataDir     string
	address     netip.AddrPort
	tlsSANs     []string
	manifests   []manifests.Manifest
	wantsFiles  bool
	localQueue  bool
	controllers []string
	settings    *config.Settings
	rateLimiter config.RateLimiter
	quotas      config.Quotas
	placement   config.Placement
	warnings    config.Warnings
	storage     StorageOptions
	etcd        storage.Etcd
	election    ElectionOptions
	// kubeconfigDir is absolute, or empty.
	kubeconfigDir string
	// plugins names those that are on, of the built-in ones and extraPlugins.
	plugins      []string
	extraPlugins []plugin.Registration
	// audit is nil if no request is recorded.
	audit *genericoptions.AuditOptions
	// host is nil if Sluice stands alone.
	host *hostConfig
}

func (c *Config) onEtcd() bool { return len(c.etcd.Servers) > 0 }

// Config checks the options. It changes nothing on disk.
func (o *Options) Config() (_ *Config, err error) {
	if o.DataDir == "" {
		return nil, errors.New("--data-dir is empty, and there is no home directory to default to")
	}
	c := &Config{wantsFiles: len(o.Manifests) > 0, localQueue: o.LocalQueue}
	if c.dataDir, err = filepath.Abs(o.DataDir); err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	if c.host, err = o.Host.config(); err != nil {
		return nil, err
	}
	if c.localQueue && c.host != nil {
		return nil, errors.New("--local-queue is for a standalone server; for queues that match a cluster's Nodes, see 'sluice init'")
	}
	c.etcd = storage.Etcd(o.Etcd)
	if err := c.etcd.Check(); err != nil {
		return nil, err
	}
	if c.storage, err = o.Storage.complete(c.dataDir, c.host != nil, c.onEtcd()); err != nil {
		return nil, err
	}
	ip, err := c.host.bindAddress(o.BindAddress)
	if err != nil {
		return nil, fmt.Errorf("--bind-address: %w", err)
	}
	if o.SecurePort < 0 || o.SecurePort > math.MaxUint16 {
		return nil, fmt.Errorf("--secure-port: %d is not a port", o.SecurePort)
	}
	c.address = netip.AddrPortFrom(ip, uint16(o.SecurePort))
	if c.tlsSANs, err = checkSANs(o.TLSSANs, c.host); err != nil {
		return nil, fmt.Errorf("--tls-san: %w", err)
	}
	if c.kubeconfigDir, err = existingDir(o.MemberKubeconfigDir); err != nil {
		return nil, fmt.Errorf("--member-kubeconfig-dir: %w", err)
	}
	if c.audit, err = o.Audit.config(); err != nil {
		return nil, err
	}
	if c.controllers, err = controllers.Select(o.Controllers); err != nil {
		return nil, fmt.Errorf("--controllers: %w", err)
	}
	c.extraPlugins = slices.Clone(o.ExtraPlugins)
	if c.plugins, err = scheduler.SelectPlugins(o.Plugins, c.extraPlugins); err != nil {
		return nil, fmt.Errorf("--plugins: %w", err)
	}
	if c.settings, c.warnings, err = config.Options(o.Settings).Load(); err != nil {
		return nil, err
	}
	if c.host == nil {
		c.warnings = append(c.warnings, c.settings.NeedingHost()...)
	}
	if c.election, err = o.Election.complete(c.onEtcd(), &c.warnings); err != nil {
		return nil, err
	}
	c.rateLimiter = config.RateLimiter(o.RateLimiter).OrDefaults(&c.warnings)
	c.quotas = config.Quotas(o.Quotas).OrDefaults(&c.warnings)
	if c.placement, err = o.Placement.config(&c.warnings); err != nil {
		return nil, err
	}
	if c.manifests, err = manifests.Read(o.Manifests); err != nil {
		return nil, fmt.Errorf("--manifests: %w", err)
	}
	return c, nil
}

// existingDir makes the path of a directory absolute, and leaves an empty one so.
func existingDir(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", path)
	}
	return filepath.Abs(path)
}
