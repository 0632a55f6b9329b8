package master

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/fence"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/host/registration"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/tenant/coverage"
)

// settleTimeout is well within the 34 s that a write may take.
const settleTimeout = 10 * time.Second

// attachment is what a Master has besides when it has a host.
type attachment struct {
	standby      *host.Standby
	certificate  *registration.Certificate
	jobs         *jobs.Scope
	webhooks     coverage.Webhooks
	registration *registration.Registration
	// cache is the one that the webhooks read.
	cache *client.Cache
	// started is set once the APIs have answered through the host, and the first term has begun if it may. For a
	// replica it is enough to serve.
	started atomic.Bool
}

// attachedParts puts the APIs after the webhooks, so that a Job cannot slip past a queue that its user has just made.
func (m *Master) attachedParts() []part {
	serving := []part{
		{"profiling", m.runProfiling},
		{"data directory", m.claimDataDir},
		{"storage", m.runStorage},
		{"metrics", m.registerMetrics},
		{"host connection", m.connect},
		{"API server", m.runAPIServer},
		{"replicas", m.followReplicas},
		{"webhooks", m.runWebhooks},
		{"webhook registration", m.enforceWebhooks},
		{"manifests", m.applyManifests},
	}
	if m.config.onEtcd() {
		return append(serving, part{"readiness", m.reportReady}, part{"leader", m.runElection}, part{"backups", m.runBackups})
	}
	return append(serving, part{"API registration", m.runRegistration}, part{"leader", m.runTerms}, part{"readiness", m.reportReady}, part{"backups", m.runBackups})
}

// attachedLeadingParts is for replicas, of which only the leader writes the registration. Its term does not wait for the
// host, which may still be trying the replica that has failed.
func (m *Master) attachedLeadingParts() []part {
	return []part{{"webhook registration", m.leadRegistration}, {"terms", m.runTerms}, {"API registration", m.runRegistration}}
}

// reportReady comes before the registration if there are replicas, because the host reaches only those that are ready.
func (m *Master) reportReady(context.Context) (runFunc, error) {
	m.attached.started.Store(true)
	return nil, nil
}

func (m *Master) leadRegistration(ctx context.Context) (runFunc, error) {
	follow, err := m.attached.registration.Lead(ctx)
	return func(ctx context.Context) error {
		<-ctx.Done()
		follow()
		return nil
	}, err
}

func (m *Master) connect(ctx context.Context) (_ runFunc, err error) {
	m.admin = m.config.host.given
	fenced := rest.CopyConfig(m.admin)
	fenced.Wrap(fence.Transport)
	if m.host, err = host.Connect(ctx, fenced, m.config.settings); err != nil {
		return nil, err
	}
	if m.attached.standby, err = m.host.WatchStandby(ctx); err != nil {
		return nil, err
	}
	m.attached.certificate, err = registration.LoadCertificate(ctx, m.host, m.store, m.config.host.caRotation)
	return nil, err
}

func (m *Master) delegate(ctx context.Context, config *apiserver.Config) {
	config.QueueCreated = func(queue *kueue.LocalQueue) { m.settleWebhooks(ctx, queue) }
	config.Host, config.HostCertificate = m.host, m.attached.certificate
	config.HostMigrating = func() bool { return errors.Is(m.attached.standby.Reason(), host.ErrPaused) }
	config.HostReady = func() error {
		if !m.attached.started.Load() {
			return errors.New("the APIs do not answer through the host yet")
		}
		// Replicas that are not ready get no requests, and the API is to be served.
		if reason := m.attached.standby.Reason(); m.replica == nil && !errors.Is(reason, host.ErrPaused) {
			return reason
		}
		return nil
	}
}

// runWebhooks lasts for the process: the host needs answers between terms too.
func (m *Master) runWebhooks(ctx context.Context) (_ runFunc, err error) {
	names := m.config.settings.Integrations.Frameworks
	frameworks.Unknown(names).Log(klog.FromContext(ctx))
	if m.attached.jobs, err = jobs.NewScope(m.host, m.config.settings, frameworks.Enabled(names, m.config.settings.JobKinds...)); err != nil {
		return nil, err
	}
	cache, err := m.newCache(ctx)
	if err != nil {
		return nil, err
	}
	m.attached.cache, m.attached.webhooks = cache, coverage.Webhooks{Webhooks: jobs.NewWebhooks(m.attached.jobs, cache), Cache: cache}
	return cache.Run, nil
}

func (m *Master) enforceWebhooks(ctx context.Context) (runFunc, error) {
	config := registration.Config{
		Host: m.host, Address: m.config.host.address, Port: m.address.Port(),
		Certificate: m.attached.certificate, Versions: m.api.Versions(), Webhooks: m.attached.webhooks,
	}
	if m.replica != nil {
		config.Shared = m.store
	}
	r, err := registration.New(ctx, config)
	if err != nil {
		return nil, err
	}
	m.attached.registration = r
	m.api.ServeWebhooks(r.Review)
	if m.replica == nil {
		if err := r.EnforceWebhooks(ctx); err != nil {
			return nil, err
		}
	}
	m.api.Open()
	return nil, nil
}

// settleWebhooks holds up the creator of a LocalQueue, which can add its namespace to the webhooks.
// Otherwise a Job further down in the same file would come before the host knew.
func (m *Master) settleWebhooks(ctx context.Context, queue *kueue.LocalQueue) {
	// These are the manifests, and there may be no leader yet to write the webhooks.
	if m.replica != nil && !m.attached.started.Load() {
		return
	}
	err := m.settleAfter(ctx, func() bool {
		cached := m.attached.cache.Lookup(client.KeyOf(queue))
		// The namespace may be just as new, and comes by a watch of the host.
		return cached != nil && cached.GetUID() == queue.UID && client.Get[*corev1.Namespace](m.attached.cache, "", queue.Namespace) != nil
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Could not confirm that the webhooks cover a new LocalQueue", "localQueue", klog.KObj(queue))
	}
}

// enforcement returns the wait until the host sends Sluice the writes that a quota limits, as a term sees that quota.
func (m *Master) enforcement(t *term) func(context.Context, *quotav1.ClusterResourceQuota) error {
	return func(ctx context.Context, quota *quotav1.ClusterResourceQuota) error {
		return m.settleAfter(ctx, func() bool { return m.attached.webhooks.Knows(quota.Name, t.cache) })
	}
}

// settleAfter waits until the webhooks' cache has caught up with something, and then until they are in force.
func (m *Master) settleAfter(ctx context.Context, caughtUp func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	err := wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return caughtUp(), nil })
	if err != nil {
		return err
	}
	return m.attached.registration.Settle(ctx)
}

func (m *Master) runRegistration(ctx context.Context) (runFunc, error) {
	if err := m.attached.registration.Settle(ctx); err != nil {
		return nil, err
	}
	if err := m.attached.registration.PublishAPIs(ctx); err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Attached: the webhooks are in force, and the APIs answer through the host", "namespace", m.host.Namespace)
	return m.attached.registration.Run, nil
}

// runTerms keeps a term going whenever the host gives no reason to stand by.
func (m *Master) runTerms(ctx context.Context) (runFunc, error) {
	terms := &terms{reason: m.attached.standby.Reason, changed: m.attached.standby.Changed, start: m.startTerm, report: m.reportStandby}
	if err := terms.adjust(ctx); err != nil {
		return nil, err
	}
	return terms.run, nil
}

// reportStandby also leaves an Event where an administrator who has just installed Kueue might look.
func (m *Master) reportStandby(ctx context.Context, reason error) {
	log := klog.FromContext(ctx)
	if errors.Is(reason, host.ErrPaused) {
		log.Info("Standing by: the API is served, and nothing is decided", "reason", reason)
		return
	}
	log.Error(reason, "Standing by: the API is served, and nothing is decided")
	_, err := m.host.Client.CoreV1().Events(m.host.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: host.Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: m.host.Namespace, Name: host.Name},
		Type:           corev1.EventTypeWarning, Reason: "StandingBy", Message: reason.Error(), Source: corev1.EventSource{Component: host.Name},
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}, metav1.CreateOptions{})
	if err != nil && ctx.Err() == nil {
		log.Error(err, "Could not store an Event")
	}
}
