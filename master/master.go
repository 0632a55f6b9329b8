// Package master builds Sluice's parts, starts them in order and stops them in reverse.
// It is the way to run Sluice inside another Go program: Options, then Config, then Master.
package master

import (
	"context"
	"errors"
	"net"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/apiserver"
	"sluice.dev/sluice/controllers"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/metrics"
	"sluice.dev/sluice/scheduler"
	"sluice.dev/sluice/storage"
)

// Master is a running Sluice.
type Master struct {
	config *Config
	parts  *lifetime
	leader leader

	store   *storage.Store
	metrics *metrics.Registry
	admin   *rest.Config
	api     *apiserver.Server
}

// Start returns once Sluice serves and admits. It then runs until ctx ends or a part fails.
// If a part cannot start, the error names it, and those before it have been stopped.
func (c *Config) Start(ctx context.Context) (*Master, error) {
	c.warnings.Log(klog.FromContext(ctx))
	m := &Master{config: c, parts: newLifetime(ctx)}
	err := m.parts.start(
		part{"profiling", m.runProfiling},
		part{"storage", m.runStorage},
		part{"metrics", m.registerMetrics},
		part{"API server", m.runAPIServer},
		part{"manifests", m.applyManifests},
		part{"leader", m.runLeader},
	)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Wait returns when all parts have stopped. Its error names the one that failed, if any did.
func (m *Master) Wait() error { return m.parts.wait() }

// RESTConfig reaches the server as an administrator.
func (m *Master) RESTConfig() *rest.Config { return rest.CopyConfig(m.admin) }

// Kubeconfig is the path of the administrator's kubeconfig.
func (m *Master) Kubeconfig() string { return filepath.Join(m.config.dataDir, "admin.kubeconfig") }

func (m *Master) runStorage(context.Context) (_ runFunc, err error) {
	m.store, err = storage.Open(m.config.dataDir)
	return m.store.Run, err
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
	identity, err := newIdentity(ctx, m.store, listener.Addr().(*net.TCPAddr).AddrPort())
	if err != nil {
		return nil, err
	}
	if m.admin, err = identity.writeKubeconfig(m.Kubeconfig()); err != nil {
		return nil, err
	}
	m.api, err = apiserver.New(ctx, apiserver.Config{
		Settings: m.config.settings, Leader: &m.leader, HasLeader: m.leader.isPresent, Metrics: m.metrics,
		Store: m.store, Listener: listener, Serving: identity.serving, ClientCA: identity.bundle, Loopback: m.RESTConfig(),
	})
	return m.api.Run, err
}

// applyManifests comes before the leader, so that the first decision sees all of them.
func (m *Master) applyManifests(ctx context.Context) (runFunc, error) {
	if !m.config.wantsFiles {
		return nil, nil
	}
	if err := manifests.Apply(ctx, m.admin, m.config.manifests); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Applied the manifests", "objects", len(m.config.manifests))
	return nil, nil
}

// runLeader starts a term. On one bbolt file, the lock on the data directory is the election.
func (m *Master) runLeader(ctx context.Context) (runFunc, error) {
	term := &term{
		client: m.api.Client(), feed: m.api.Feed(), metrics: m.metrics,
		controllers: m.config.controllers, rateLimiter: m.config.rateLimiter, settings: m.config.settings,
	}
	// The term ends in its turn, and not as soon as the process is told to stop.
	parts := newLifetime(context.WithoutCancel(ctx))
	err := parts.start(
		part{"cache", term.runCache},
		part{"counters", term.startCounting},
		part{"events", term.runEvents},
		part{"scheduler", term.runScheduler},
		part{"controllers", term.runControllers},
	)
	if err != nil {
		return nil, err
	}
	m.leader.install(parts.alive, term.scheduler)
	return parts.run, nil
}

// term is all that decides. None of it outlasts one period of leading.
type term struct {
	client      client.Client
	feed        client.Feed
	metrics     *metrics.Registry
	controllers []string
	rateLimiter config.RateLimiter
	settings    *config.Settings

	cache     *client.Cache
	recorder  *events.Recorder
	scheduler *scheduler.Scheduler
}

func (t *term) runCache(ctx context.Context) (_ runFunc, err error) {
	t.cache, err = client.NewCache(ctx, t.feed)
	return t.cache.Run, err
}

// startCounting comes before the parts that write, so that it misses none of their writes.
func (t *term) startCounting(context.Context) (runFunc, error) {
	t.metrics.Follow(t.cache)
	return nil, nil
}

func (t *term) runEvents(context.Context) (runFunc, error) {
	t.recorder = events.NewRecorder(t.client)
	return t.recorder.Run, nil
}

func (t *term) runScheduler(context.Context) (runFunc, error) {
	t.scheduler = scheduler.New(scheduler.Config{Settings: t.settings, Client: t.client, Cache: t.cache, Events: t.recorder, Attempted: t.metrics.Attempted})
	return t.scheduler.Run, nil
}

func (t *term) runControllers(context.Context) (runFunc, error) {
	return controllers.Config{Names: t.controllers, RateLimiter: t.rateLimiter, Settings: t.settings, Client: t.client, Cache: t.cache, Events: t.recorder, Queues: t.scheduler}.Run, nil
}
