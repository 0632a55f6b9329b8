// Package apiserver serves Sluice's APIs with Kubernetes' generic API server.
//
// Its exported names are for package master. Programs start Sluice through that.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/auth"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/inprocess"
	"sluice.dev/sluice/apiserver/internal/openapi"
	"sluice.dev/sluice/apiserver/internal/quotaadmission"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/delivery"
	"sluice.dev/sluice/apiserver/internal/registry/namespace"
	"sluice.dev/sluice/apiserver/internal/registry/workload"
	"sluice.dev/sluice/apiserver/internal/visibility"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/replica"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/users"
	"sluice.dev/sluice/storage"
)

const (
	// shutdownTimeout is how long requests in progress get when the server stops.
	shutdownTimeout = 5 * time.Second
	// maxStreams is for each connection. A watch holds one for as long as it lasts.
	maxStreams = 1000
)

// Config is what a Server is made from.
type Config struct {
	Settings *config.Settings
	Store    *storage.Store
	Listener net.Listener
	// EventLifetime is how long a standalone server keeps an Event after its last write, or 0 for an hour.
	EventLifetime time.Duration

	// Serving is a standalone server's certificate.
	Serving dynamiccertificates.CertKeyContentProvider
	// ClientCA is the PEM that verifies its clients' certificates.
	ClientCA []byte
	// Users is whose certificates it accepts.
	Users *users.Roster
	// Loopback reaches it as an administrator.
	Loopback *rest.Config

	// Host, unless nil, makes the server an attached one, which has no use for the four fields above.
	Host *host.Host
	// HostCertificate is what it serves, and may change.
	HostCertificate dynamiccertificates.CertKeyContentProvider
	// HostReady says why it is not ready. It takes the place of HasLeader.
	HostReady func() error
	// HostMigrating reports whether a migration from Kueue is under way.
	HostMigrating func() bool
	// QueueCreated is called after a LocalQueue has been stored, and before its creator gets the reply.
	QueueCreated func(*kueue.LocalQueue)

	// Leader answers with the API's errors, and with 503 while HasLeader is false.
	Leader    queuestatus.Inspector
	HasLeader func() bool
	// Quotas answers as Leader does.
	Quotas tenant.Enforcer
	// Replicas is nil unless the store is shared. Readiness then does not wait for HasLeader.
	Replicas *replica.Link
	// Metrics serves /metrics.
	Metrics http.Handler
	// Audit is nil if no request is recorded.
	Audit *genericoptions.AuditOptions
}

// Server is the API server, with the resources that it serves.
type Server struct {
	generic     *server.GenericAPIServer
	scheme      *runtime.Scheme
	codecs      serializer.CodecFactory
	definitions map[string]*crd.Definition
	resources   []*registry.Resource
	// leases is one of the resources, and nil when attached. Only replicas store one.
	leases *registry.Resource
	client *inprocess.Client
	feed   *inprocess.Feed
	// attached is nil when the server stands alone, and authenticator when it does not.
	attached      *attached
	authenticator *auth.Authenticator
	// hangUp closes the clients' connections.
	hangUp context.CancelFunc
}

// New returns a server whose caches are filled, and whose Client and Feed work. The caller must then call Run.
func New(ctx context.Context, c Config) (_ *Server, err error) {
	s := new(Server)
	defer func() {
		if err != nil {
			s.destroy()
		}
	}()
	if s.scheme, err = newScheme(); err != nil {
		return nil, err
	}
	if s.definitions, err = crd.Kueue(); err != nil {
		return nil, err
	}
	specs, err := openapi.New(s.scheme, s.definitions)
	if err != nil {
		return nil, err
	}
	s.codecs = serializer.NewCodecFactory(s.scheme)
	config := s.genericConfig(c, specs)
	if c.Host == nil {
		s.authenticator, err = standAlone(config, c)
	} else {
		s.attached, err = attach(ctx, config, c)
	}
	if err != nil {
		return nil, err
	}
	config.Authorization.Authorizer = delivery.Confinement{Roles: config.Authorization.Authorizer}.Authorizer()
	if c.Replicas != nil {
		admitReplicas(config, c.Replicas)
	}
	if err := c.Audit.ApplyTo(config); err != nil {
		return nil, fmt.Errorf("the audit log: %w", err)
	}

	arrivals := workload.NewArrivals(config.Authorization.Authorizer, time.Now)
	backend := registry.Backend{Store: c.Store, Scheme: s.scheme, Encoder: s.codecs.LegacyCodec(corev1.SchemeGroupVersion, coordinationv1.SchemeGroupVersion, storagev1.SchemeGroupVersion, kueue.GroupVersion, quotav1.GroupVersion, v1alpha1.GroupVersion())}
	if s.resources, err = newResources(backend, s.definitions, c, arrivals, config.Authorization.Authorizer); err != nil {
		return nil, err
	}
	byName := map[schema.GroupResource]*registry.Resource{}
	for _, r := range s.resources {
		byName[r.Resource().GroupResource()] = r
	}
	s.leases = byName[coordinationv1.Resource("leases")]
	user := "system:sluice"
	if c.Host == nil {
		config.AdmissionControl = namespace.Lifecycle{Namespaces: byName[corev1.Resource("namespaces")].Main}
	} else {
		user = c.Host.User
		byName[kueue.Resource("localqueues")].Main.AfterCreate = func(object runtime.Object, options *metav1.CreateOptions) {
			if len(options.DryRun) == 0 {
				c.QueueCreated(object.(*kueue.LocalQueue))
			}
		}
	}
	config.AdmissionControl = admission.NewChainHandler(ownAdmission(config, c, byName), config.AdmissionControl, s.quotaAdmission(c))
	config.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		if c.Replicas != nil {
			api = c.Replicas.Proxy(api, isForLeader, withoutProtobuf{s.codecs})
		}
		api = s.guard(api, config, byName)
		// The host reviews for all of its users, so the limits for one client do not suit it.
		if c.Host != nil && c.servesQuotaGroup() {
			api = quotaadmission.WithRoute(api, c.enforcer())
		}
		config.Authentication.Authenticator = growingAuthenticator(config.Authentication.Authenticator)
		chain := growingHandler(server.DefaultBuildHandlerChain(api, config))
		if c.Replicas != nil {
			chain = s.serveReplicas(chain, c)
		}
		if s.attached != nil {
			return s.attached.front(chain, s.codecs)
		}
		return chain
	}

	if s.generic, err = config.Complete(nil).New("sluice", server.NewEmptyDelegate()); err != nil {
		return nil, err
	}
	s.generic.ShutdownTimeout = shutdownTimeout
	s.generic.RegisterDestroyFunc(s.destroy)
	objects := admission.NewObjectInterfacesFromScheme(s.scheme).(*admission.RuntimeObjectInterfaces)
	objects.EquivalentResourceMapper = s.generic.EquivalentResourceRegistry
	s.client = inprocess.NewClient(s.resources, s.scheme, inprocess.Admission{Chain: config.AdmissionControl, Objects: objects, User: user})
	s.feed = inprocess.NewFeed(s.resources, c.Store)
	if err := s.install(config, c, specs); err != nil {
		return nil, err
	}
	if err := s.load(ctx, arrivals); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) install(config *server.Config, c Config, specs *openapi.Specs) error {
	if c.Host == nil {
		if err := errors.Join(s.installCore(), s.installStorageGroup()); err != nil {
			return err
		}
	}
	if s.leases != nil {
		if err := s.installLeases(); err != nil {
			return err
		}
	}
	if err := s.installCustom(config, specs.Types, kueueVersions()); err != nil {
		return err
	}
	if c.Settings.Gates.VisibilityOnDemand {
		// It comes after Kueue's main group, in discovery too, so that "clusterqueues" still means that one's.
		if err := s.generic.InstallAPIGroup(visibility.Group(s.scheme, withoutProtobuf{s.codecs}, s.client, c.Leader)); err != nil {
			return err
		}
	}
	if c.servesQuotaGroup() {
		if err := s.installQuotas(c); err != nil {
			return err
		}
	}
	if c.Host == nil {
		if err := s.installUsers(c.Users); err != nil {
			return err
		}
	}
	if err := s.installOwnGroup(c, config.Authorization.Authorizer); err != nil {
		return err
	}
	specs.Serve(s.generic.Handler.GoRestfulContainer, s.generic.Handler.NonGoRestfulMux)
	// Installing the stock handler has registered the generic server's metrics, which ours serves too.
	s.generic.Handler.NonGoRestfulMux.Unregister("/metrics")
	s.generic.Handler.NonGoRestfulMux.Handle("/metrics", c.Metrics)
	return nil
}

func (s *Server) genericConfig(c Config, specs *openapi.Specs) *server.Config {
	config := server.NewConfig(s.codecs)
	listener := closingListener{Listener: c.Listener}
	listener.open, s.hangUp = context.WithCancel(context.Background())
	config.SecureServing = &server.SecureServingInfo{Listener: listener, HTTP2MaxStreamsPerConnection: maxStreams}
	config.ExternalAddress = c.Listener.Addr().String()
	config.EffectiveVersion = kubernetesVersion{compatibility.DefaultBuildEffectiveVersion()}
	config.OpenAPIConfig, config.OpenAPIV3Config = specs.V2, specs.V3
	config.EnableProfiling, config.SkipOpenAPIInstallation = false, true
	// Without it, open watches would hold up a shutdown.
	config.ShutdownWatchTerminationGracePeriod = time.Second
	setLimits(config)
	addHealthChecks(config, c)
	return config
}

// load waits for the watch caches, and makes the store ready for its first request.
func (s *Server) load(ctx context.Context, arrivals *workload.Arrivals) error {
	for _, r := range s.resources {
		err := wait.PollUntilContextTimeout(ctx, time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
			return r.Main.ReadinessCheck() == nil, nil
		})
		if err != nil {
			return fmt.Errorf("loading %s: %w", r.Names.Plural, errors.Join(err, r.Main.ReadinessCheck()))
		}
	}
	objects, _, err := s.feed.Snapshot(ctx)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if w, ok := object.(*kueue.Workload); ok {
			arrivals.Observe(w)
		}
	}
	if s.attached != nil {
		return nil
	}
	err = s.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (s *Server) destroy() {
	for _, r := range s.resources {
		r.Main.Destroy()
	}
	if s.attached != nil {
		s.attached.stop()
	}
}

// Run serves until ctx ends, gives requests in progress some seconds to finish, and stops the watch caches.
func (s *Server) Run(ctx context.Context) error {
	defer s.hangUp()
	// After its ShutdownTimeout the generic server goes on waiting for each request, for up to a minute.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(s.generic.ShutdownTimeout, s.hangUp) })()
	return s.generic.PrepareRun().RunWithContext(ctx)
}

// Client writes to the server's resources in process.
func (s *Server) Client() client.Client { return s.client }

// Feed follows the server's resources in process.
func (s *Server) Feed() client.Feed { return s.feed }

// Namespaced maps the namespaced resources in the feed to the Go types of their objects.
func (s *Server) Namespaced() map[schema.GroupResource]reflect.Type {
	types := map[schema.GroupResource]reflect.Type{}
	for _, r := range s.resources {
		if r.Namespaced && r.Cached() {
			types[r.Resource().GroupResource()] = r.Type
		}
	}
	return types
}

// Loopback reaches the server directly, as an administrator.
func (s *Server) Loopback() *rest.Config { return rest.CopyConfig(s.generic.LoopbackClientConfig) }
