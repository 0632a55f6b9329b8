package apiserver

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver/internal/appliedquota"
	"sluice.dev/sluice/internal/client"
)

func (c Config) servesQuotaGroup() bool { return c.Host == nil || !c.Host.OwnsQuotaGroup }

func (c Config) warnOfLimits(corev1.ResourceList) []string { return nil }

// installQuotas serves quota.openshift.io.
func (s *Server) installQuotas(c Config) error {
	applied := appliedquota.Storage{Namespace: func(ctx context.Context, name string) (metav1.Object, error) {
		if c.Host != nil {
			return c.Host.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		}
		return s.client.Get(ctx, client.KeyFor[*corev1.Namespace]("", name))
	}}
	endpoints := s.endpointsOf(quotav1.GroupVersion)
	applied.Quotas = endpoints["clusterresourcequotas"].(rest.Lister)
	endpoints[appliedquota.Resource] = applied
	s.scheme.AddKnownTypes(schema.GroupVersion{Group: quotav1.GroupVersion.Group, Version: runtime.APIVersionInternal}, applied.New(), applied.NewList())
	return s.generic.InstallAPIGroup(&server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{quotav1.GroupVersion},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{quotav1.GroupVersion.Version: endpoints},
		OptionsExternalVersion:       &corev1.SchemeGroupVersion,
		Scheme:                       s.scheme, ParameterCodec: metav1.ParameterCodec, NegotiatedSerializer: withoutProtobuf{s.codecs},
	})
}
