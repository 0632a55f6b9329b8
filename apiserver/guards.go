package apiserver

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/inflight"
	"sluice.dev/sluice/apiserver/internal/member"
	"sluice.dev/sluice/apiserver/internal/precheck"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/cohort"
	"sluice.dev/sluice/internal/limits"
)

func setLimits(config *server.Config) {
	config.MaxRequestBodyBytes, config.JSONPatchMaxCopyBytes = limits.BodyBytes, limits.ExpansionBytes
	config.MaxRequestsInFlight, config.MaxMutatingRequestsInFlight = limits.RequestsOfAll, limits.RequestsOfAll
}

// guard is what an authorized request passes on its way to the API, from the last step to the first.
func (s *Server) guard(api http.Handler, config *server.Config, resources map[schema.GroupResource]*registry.Resource) http.Handler {
	serializer := withoutProtobuf{s.codecs}
	api = precheck.Filter{Next: api, Resources: resources, Scheme: s.scheme, Serializer: serializer}
	if s.authenticator != nil {
		api = s.authenticator.EndOnRemoval(api)
	}
	api = precheck.Bounds{Next: api, Resources: resources, Scheme: s.scheme, Serializer: serializer}
	return inflight.New(api, config.LongRunningFunc, serializer)
}

// ownAdmission is the plugins that hold in both modes. They come first, so that nothing is charged for what they refuse.
func ownAdmission(config *server.Config, c Config, resources map[schema.GroupResource]*registry.Resource) admission.Interface {
	return admission.NewChainHandler(
		registry.SpecRestorer{},
		member.Fields{Authorizer: config.Authorization.Authorizer, Classes: resources[kueue.Resource("workloadpriorityclasses")].Main, OwnersReport: c.Host != nil},
		cohort.Depth{Cohorts: resources[kueue.Resource("cohorts")].Main},
	)
}
