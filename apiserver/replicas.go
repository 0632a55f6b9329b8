package apiserver

import (
	"net/http"
	"reflect"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/registry/lease"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/replica"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/storage"
)

// This file has what a server needs besides when it is one of several.

// admitReplicas lets the others reach this server, and speak for their users.
func admitReplicas(config *server.Config, link *replica.Link) {
	config.SecureServing.SNICerts = append(config.SecureServing.SNICerts, link.Certificate)
	config.Authentication.Authenticator = union.New(link, config.Authentication.Authenticator)
}

// isForLeader is true of the requests that only a term's memory can answer.
func isForLeader(info *request.RequestInfo) bool {
	return info.IsResourceRequest && (info.APIGroup == visibility.GroupVersion.Group ||
		info.APIGroup == v1alpha1.GroupVersion().Group && (info.Resource == "explanations" || info.Resource == "trials"))
}

// enforcer is the leader's ledger, wherever that is.
func (c Config) enforcer() tenant.Enforcer {
	if c.Replicas == nil {
		return c.Quotas
	}
	return c.Replicas.Quotas(c.Quotas)
}

func (s *Server) serveReplicas(chain http.Handler, c Config) http.Handler {
	own := s.Namespaced()
	return c.Replicas.ServeQuotas(chain, c.Quotas, func(resource schema.GroupResource) client.Object {
		if kind := own[resource]; kind != nil {
			return reflect.New(kind.Elem()).Interface().(client.Object)
		}
		return evaluator.For(resource).New()
	})
}

func (s *Server) installLeases() error {
	version := coordinationv1.SchemeGroupVersion
	return s.generic.InstallAPIGroup(&server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{version},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{version.Version: {s.leases.Names.Plural: lease.Endpoint(s.leases.Main)}},
		OptionsExternalVersion:       &corev1.SchemeGroupVersion,
		Scheme:                       s.scheme, ParameterCodec: runtime.NewParameterCodec(s.scheme), NegotiatedSerializer: s.codecs,
	})
}

// Leases is for the election among standalone replicas.
func (s *Server) Leases() coordinationv1client.LeasesGetter {
	return lease.Client{Store: s.leases.Main}
}

// ClientIn is Client for one epoch: the store refuses its writes once a later one has begun, whatever their contexts.
func (s *Server) ClientIn(epoch storage.Epoch) client.Client {
	return s.client.In(epoch)
}
