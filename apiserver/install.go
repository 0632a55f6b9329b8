package apiserver

import (
	"fmt"
	"maps"
	"slices"
	"time"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"

	"sluice.dev/sluice/apiserver/internal/precheck"
)

func (s *Server) endpointsOf(version schema.GroupVersion) map[string]rest.Storage {
	all := map[string]rest.Storage{}
	for _, r := range s.resources {
		if slices.Contains(r.Versions, version) {
			maps.Copy(all, r.Endpoints())
		}
	}
	return all
}

func (s *Server) installCore() error {
	return s.generic.InstallLegacyAPIGroup(server.DefaultLegacyAPIPrefix, &server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{corev1.SchemeGroupVersion},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{"v1": s.endpointsOf(corev1.SchemeGroupVersion)},
		Scheme:                       s.scheme, ParameterCodec: runtime.NewParameterCodec(s.scheme), NegotiatedSerializer: s.codecs,
	})
}

// installCustom does what InstallAPIGroup does, but with a convertor of our own, for which that has no place.
func (s *Server) installCustom(config *server.Config, types managedfields.TypeConverter, versions []schema.GroupVersion) error {
	group := metav1.APIGroup{Name: versions[0].Group}
	for _, version := range versions {
		api := &endpoints.APIGroupVersion{
			Root: server.APIGroupPrefix, GroupVersion: version, Storage: s.endpointsOf(version),
			OptionsExternalVersion: &corev1.SchemeGroupVersion, ParameterCodec: metav1.ParameterCodec,
			Serializer: withoutProtobuf{s.codecs},
			Creater:    growingCreater{s.scheme}, Convertor: s.scheme, ConvertabilityChecker: s.scheme, Defaulter: s.scheme, Typer: s.scheme,
			UnsafeConvertor: precheck.NormalizingConvertor{ObjectConvertor: runtime.UnsafeObjectConvertor(s.scheme), Definitions: s.definitions},
			TypeConverter:   types, Namer: meta.NewAccessor(),
			EquivalentResourceRegistry: s.generic.EquivalentResourceRegistry,
			Admit:                      config.AdmissionControl, Authorizer: config.Authorization.Authorizer,
			MinRequestTimeout: time.Duration(config.MinRequestTimeout) * time.Second, MaxRequestBodyBytes: config.MaxRequestBodyBytes,
		}
		resources, _, err := api.InstallREST(s.generic.Handler.GoRestfulContainer)
		if err != nil {
			return fmt.Errorf("installing %s: %w", version, err)
		}
		s.generic.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, apidiscoveryv2.APIVersionDiscovery{
			Version: version.Version, Resources: resources, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
		})
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
	}
	group.PreferredVersion = group.Versions[0]
	s.generic.DiscoveryGroupManager.AddGroup(group)
	s.generic.Handler.GoRestfulContainer.Add(discovery.NewAPIGroupHandler(s.codecs, group).WebService())
	return nil
}

// withoutProtobuf is for types that have no protobuf form. A client that is offered one takes it and
// gets a 406, which leaves a cluster's namespace controller unable to delete any namespace.
type withoutProtobuf struct{ runtime.NegotiatedSerializer }

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
