// Package master builds Sluice's parts, starts them in order and stops them in reverse.
// It is the way to run Sluice inside another Go program: Options, then Config, then Master.
package master

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver"
	"sluice.dev/sluice/controllers"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/host/sweep"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/metrics"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/users"
	"sluice.dev/sluice/scheduler"
	"sluice.dev/sluice/scheduler/plugin"
	"sluice.dev/sluice/storage"
)

// Master is a running Sluice.
type Master struct {
	config *Config
	parts  *lifetime
	leader leader

	store   *storage.Store
	metrics *metrics.Registry
	address netip.AddrPort
	admin   *rest.Config
	api     *apiserver.Server

	// host is nil, and attached is empty, when Sluice stands alone.
	host     *host.Host
	attached attachment
	// roster is nil when it does not.
	roster *users.Roster

	// replica is nil unless the store is shared. epoch is then the one that this process leads in, and is only
	// used by the parts that lead.
	replica *replication
	epoch   storage.Epoch
}

// Start returns once Sluice serves, and admits or has seen that another replica leads. It then runs until ctx ends or a part fails.
// If a part cannot start, the error names it, and those before it have been stopped.
func (c *Config) Start(ctx context.Context) (*Master, error) {
	c.warnings.Log(klog.FromContext(ctx))
	m := &Master{config: c, parts: newLifetime(ctx)}
	parts := m.standaloneParts()
	if c.host != nil {
		parts = m.attachedParts()
	}
	if err := m.parts.start(parts...); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Master) standaloneParts() []part {
	return []part{
		{"profiling", m.runProfiling},
		{"data directory", m.claimDataDir},
		{"storage", m.runStorage},
		{"metrics", m.registerMetrics},
		{"API server", m.runAPIServer},
		{"replicas", m.followReplicas},
		{"manifests", m.applyManifests},
		{"local queue", m.makeLocalQueue},
		{"leader", m.runLeader},
		{"backups", m.runBackups},
	}
}

// Wait returns when all parts have stopped. Its error names the one that failed, if any did.
func (m *Master) Wait() error { return m.parts.wait() }

// RESTConfig reaches the server as an administrator. Attached, it reaches the host with the credentials given.
func (m *Master) RESTConfig() *rest.Config { return rest.CopyConfig(m.admin) }

// Kubeconfig is the path of the administrator's kubeconfig. Attached, it is the one given, and empty in a pod.
func (m *Master) Kubeconfig() string {
	if m.config.host != nil {
		return m.config.host.kubeconfig
	}
	return datadir.Kubeconfig(m.config.dataDir)
}

func (m *Master) registerMetrics(context.Context) (_ runFunc, err error) {
	m.metrics, err = metrics.New(m.config.settings, &m.leader, m.store.Collectors()...)
	return nil, err
}

func (m *Master) runAPIServer(ctx context.Context) (_ runFunc, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.config.address.String())
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, listener.Close())
		}
	}()
	m.address = listener.Addr().(*net.TCPAddr).AddrPort()
	config := apiserver.Config{
		Settings: m.config.settings, Metrics: m.metrics, Store: m.store, Listener: listener,
		Leader: &m.leader, Quotas: &m.leader, HasLeader: m.leader.isPresent,
		Audit: m.config.audit, EventLifetime: m.config.storage.EventTTL,
	}
	if config.Replicas, err = m.joinReplicas(ctx); err != nil {
		return nil, err
	}
	if m.host != nil {
		m.delegate(ctx, &config)
	} else if err := m.identify(ctx, &config); err != nil {
		return nil, err
	}
	m.api, err = apiserver.New(ctx, config)
	return m.api.Run, err
}

// applyManifests comes before the leader, so that the first decision sees all of them.
func (m *Master) applyManifests(ctx context.Context) (runFunc, error) {
	if !m.config.wantsFiles {
		return nil, nil
	}
	var namespaces *rest.Config
	if m.host != nil {
		namespaces = m.admin
	}
	if err := manifests.Apply(ctx, m.api.Loopback(), namespaces, m.config.manifests); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Applied the manifests", "objects", len(m.config.manifests))
	return nil, nil
}

// runLeader starts the one term if the store is not shared. The lock on the data directory is then the election.
func (m *Master) runLeader(ctx context.Context) (runFunc, error) {
	if m.replica != nil {
		return m.runElection(ctx)
	}
	return m.runTerm(ctx)
}

func (m *Master) runTerm(ctx context.Context) (runFunc, error) {
	parts, err := m.startTerm(ctx)
	return parts.run, err
}

func (m *Master) startTerm(ctx context.Context) (*lifetime, error) {
	term := &term{
		client: m.api.ClientIn(m.epoch), newCache: m.newCache, host: m.host, jobs: m.attached.jobs, metrics: m.metrics,
		controllers: m.config.controllers, rateLimiter: m.config.rateLimiter, settings: m.config.settings,
		plugins: m.config.plugins, extraPlugins: m.config.extraPlugins, placement: m.config.placement,
		quotaOptions: m.config.quotas, own: m.api.Namespaced(), charges: m.store.Records("charges").In(m.epoch), shared: m.store.Shared(), installQuotas: m.leader.installQuotas,
		port: strconv.Itoa(int(m.address.Port())), kubeconfigDir: m.config.kubeconfigDir,
	}
	if term.shared {
		term.port = runs.AnyPort
	}
	if m.host != nil {
		term.enforced = m.enforcement(term)
	}
	// A term that has started ends in its turn, and not as soon as the process is told to stop.
	parts := newLifetime(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, parts.end)
	err := parts.start(
		part{"cache", term.runCache},
		part{"counters", term.startCounting},
		part{"events", term.runEvents},
		part{"quotas", term.runQuotas},
		part{"sweeper", term.runSweeper},
		part{"jobs", term.runJobs},
		part{"scheduler", term.runScheduler},
		part{"controllers", term.runControllers},
	)
	if interrupted := !detach(); interrupted && err == nil {
		err = errors.Join(ctx.Err(), parts.wait())
	}
	if err != nil {
		return nil, err
	}
	m.leader.install(parts.alive, term.scheduler)
	return parts, nil
}

// newCache has Sluice's objects, and those of the host that bear on them, which it follows until ctx ends.
func (m *Master) newCache(ctx context.Context) (*client.Cache, error) {
	cache, err := client.NewCache(ctx, m.api.Feed())
	if err == nil && m.host != nil {
		err = m.host.Mirror(ctx, cache)
	}
	return cache, err
}

// term is all that decides. None of it outlasts one period of leading.
type term struct {
	client      client.Client
	newCache    func(context.Context) (*client.Cache, error)
	host        *host.Host
	jobs        *jobs.Scope
	metrics     *metrics.Registry
	controllers []string
	rateLimiter config.RateLimiter
	settings    *config.Settings
	port        string

	kubeconfigDir string

	plugins      []string
	extraPlugins []plugin.Registration
	placement    config.Placement

	quotaOptions  config.Quotas
	own           map[schema.GroupResource]reflect.Type
	charges       storage.Records
	shared        bool
	installQuotas func(context.Context, tenant.Enforcer)
	// enforced is nil if there is no host.
	enforced func(context.Context, *quotav1.ClusterResourceQuota) error

	cache     *client.Cache
	quotas    *keeper.Keeper
	recorder  *events.Recorder
	scheduler *scheduler.Scheduler
	// reconciler is nil if there is no host.
	reconciler *jobs.Reconciler
}

func (t *term) runCache(ctx context.Context) (_ runFunc, err error) {
	t.cache, err = t.newCache(ctx)
	return t.cache.Run, err
}

// startCounting comes before the parts that write, so that it misses none of their writes.
func (t *term) startCounting(context.Context) (runFunc, error) {
	t.metrics.Follow(t.cache)
	return nil, nil
}

func (t *term) runEvents(context.Context) (runFunc, error) {
	if t.host == nil {
		t.recorder = events.NewRecorder(t.client)
		return t.recorder.Run, nil
	}
	// A client of their own keeps Events out of the rate limit that admissions draw on.
	core, err := corev1client.NewForConfig(t.host.Config)
	t.recorder = events.NewHostRecorder(core)
	return t.recorder.Run, err
}

// runQuotas comes before the scheduler, which reserves in its ledger.
func (t *term) runQuotas(ctx context.Context) (_ runFunc, err error) {
	config := keeper.Config{Cache: t.cache, Client: t.client, Own: t.own, Journal: t.charges, Shared: t.shared, ResyncPeriod: t.quotaOptions.ResyncPeriod}
	if t.host != nil {
		if config.Cluster, err = keeper.NewCluster(t.host.Config); err != nil {
			return nil, err
		}
	}
	if t.quotas, err = config.Start(ctx); err != nil {
		return nil, err
	}
	t.installQuotas(ctx, t.quotas)
	return t.quotas.Run, nil
}

func (t *term) runSweeper(ctx context.Context) (runFunc, error) {
	if t.host == nil {
		return nil, nil
	}
	return sweep.Start(ctx, t.host, t.client, t.cache).Run, nil
}

// runJobs comes before the scheduler, which must not admit anything until the jobs that run are charged.
func (t *term) runJobs(ctx context.Context) (_ runFunc, err error) {
	if t.host == nil {
		return nil, nil
	}
	t.reconciler, err = jobs.Config{Scope: t.jobs, RateLimiter: t.rateLimiter, Client: t.client, Cache: t.cache, Events: t.recorder}.Start(ctx)
	return t.reconciler.Run, err
}

func (t *term) runScheduler(context.Context) (runFunc, error) {
	t.scheduler = scheduler.New(scheduler.Config{
		Settings: t.settings, Client: t.client, Cache: t.cache, Events: t.recorder, Attempted: t.metrics.Attempted,
		Plugins: t.plugins, ExtraPlugins: t.extraPlugins, Quotas: t.quotas, Host: t.host,
	})
	return func(ctx context.Context) error {
		// Commands of `sluice run` correct their Workloads through the API, so this must not hold up the term.
		runs.AwaitReturn(ctx, t.cache, t.port)
		return t.scheduler.Run(ctx)
	}, t.scheduler.Err()
}

func (t *term) runControllers(context.Context) (runFunc, error) {
	return controllers.Config{
		Names: t.controllers, RateLimiter: t.rateLimiter, Settings: t.settings, Client: t.client, Cache: t.cache, Events: t.recorder, Queues: t.scheduler, Host: t.host,
		Placement: t.placement, Plugins: t.plugins,
		KubeconfigDir: t.kubeconfigDir, Jobs: t.reconciler,
		Quotas: controllers.Quotas{Quotas: t.quotaOptions, Keeper: t.quotas, Enforced: t.enforced}, Autoscaling: t.metrics.Autoscaling,
	}.Run, nil
}
