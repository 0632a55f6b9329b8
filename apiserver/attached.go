package apiserver

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apiserver/internal/delegation"
	"sluice.dev/sluice/apiserver/internal/webhook"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/pki"
)

// attached is what a server has when it has a host.
type attached struct {
	// stop ends its watches of the host.
	stop     context.CancelFunc
	webhooks atomic.Pointer[webhook.Handler]
	open     atomic.Bool
}

func attach(starting context.Context, config *server.Config, c Config) (*attached, error) {
	// Requests in progress still need the host's answers while the server stops.
	ctx, stop := context.WithCancel(context.WithoutCancel(starting))
	defer context.AfterFunc(starting, stop)()
	a := &attached{stop: stop}

	// A user's request must not wait behind Sluice's own writes.
	unlimited := rest.CopyConfig(c.Host.Config)
	unlimited.QPS = -1
	client, err := kubernetes.NewForConfig(unlimited)
	if err != nil {
		return a, err
	}
	config.SecureServing.Cert = c.HostCertificate
	if err := addLoopback(config); err != nil {
		return a, err
	}
	if err := delegation.Authenticate(ctx, config, client); err != nil {
		return a, err
	}
	if err := delegation.Authorize(config, unlimited); err != nil {
		return a, err
	}
	return a, delegation.Admit(ctx, config, client, c.Host.Dynamic)
}

// addLoopback gives the process a way to its own API, with a certificate and a token that never leave its memory.
func addLoopback(config *server.Config) error {
	encoded, err := pki.NewAuthority()
	if err != nil {
		return err
	}
	authority, err := pki.ParseAuthority(encoded)
	if err != nil {
		return err
	}
	pair, err := authority.Server([]string{server.LoopbackClientServerNameOverride})
	if err != nil {
		return err
	}
	certificate, err := dynamiccertificates.NewStaticSNICertKeyContent("loopback", pair.Certificate, pair.Key, server.LoopbackClientServerNameOverride)
	if err != nil {
		return err
	}
	config.SecureServing.SNICerts = []dynamiccertificates.SNICertKeyContentProvider{certificate}
	config.LoopbackClientConfig, err = config.SecureServing.NewLoopbackClientConfig(rand.Text(), pair.Certificate)
	return err
}

// front serves the webhooks apart from the API's chain, so that a busy API cannot hold up the host's writes.
func (a *attached) front(api http.Handler, codecs runtime.NegotiatedSerializer) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		isWebhook := strings.HasPrefix(request.URL.Path, host.WebhookPath)
		switch webhooks := a.webhooks.Load(); {
		case isWebhook && webhooks != nil:
			webhooks.ServeHTTP(response, request)
		case isWebhook || !a.open.Load() && strings.HasPrefix(request.URL.Path, server.APIGroupPrefix+"/"):
			refusal := apierrors.NewServiceUnavailable("Sluice is starting, and its webhooks are not in force yet")
			responsewriters.ErrorNegotiated(refusal, withoutProtobuf{codecs}, schema.GroupVersion{}, response, request)
		default:
			api.ServeHTTP(response, request)
		}
	})
}

// ServeWebhooks makes an attached server answer the host's admission reviews.
func (s *Server) ServeWebhooks(review func(ctx context.Context, name string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse) {
	s.attached.webhooks.Store(new(webhook.Handler(review)))
}

// Open makes an attached server serve its API groups. Until then they answer 503.
func (s *Server) Open() { s.attached.open.Store(true) }

// Versions is what an attached server asks the host to pass on.
func (s *Server) Versions() []schema.GroupVersion {
	installed := s.generic.Handler.GoRestfulContainer.RegisteredWebServices()
	paths := s.generic.Handler.NonGoRestfulMux.ListedPaths()
	for _, service := range installed {
		paths = append(paths, service.RootPath())
	}
	return slices.DeleteFunc(host.GroupVersions(), func(version schema.GroupVersion) bool {
		return !slices.Contains(paths, server.APIGroupPrefix+"/"+version.String())
	})
}
