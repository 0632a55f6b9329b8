package apiserver

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver/internal/appliedquota"
	"sluice.dev/sluice/apiserver/internal/quotaadmission"
	"sluice.dev/sluice/internal/client"
)

func (c Config) servesQuotaGroup() bool { return c.Host == nil || !c.Host.OwnsQuotaGroup }

// installQuotas serves quota.openshift.io.
func (s *Server) installQuotas(c Config) error {
	endpoints, applied := s.endpointsOf(quotav1.GroupVersion), s.appliedQuotas(c)
	endpoints[appliedquota.Resource] = applied
	s.scheme.AddKnownTypes(schema.GroupVersion{Group: quotav1.GroupVersion.Group, Version: runtime.APIVersionInternal}, applied.New(), applied.NewList())
	return s.generic.InstallAPIGroup(&server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{quotav1.GroupVersion},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{quotav1.GroupVersion.Version: endpoints},
		OptionsExternalVersion:       &corev1.SchemeGroupVersion,
		Scheme:                       s.scheme, ParameterCodec: metav1.ParameterCodec, NegotiatedSerializer: withoutProtobuf{s.codecs},
	})
}

func (s *Server) appliedQuotas(c Config) appliedquota.Storage {
	return appliedquota.Storage{
		Quotas: s.endpointsOf(quotav1.GroupVersion)["clusterresourcequotas"].(rest.Lister),
		Namespace: func(ctx context.Context, name string) (metav1.Object, error) {
			if c.Host != nil {
				return c.Host.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
			}
			return s.client.Get(ctx, client.KeyFor[*corev1.Namespace]("", name))
		},
	}
}

// quotaAdmission checks Sluice's own resources against tenant quotas.
func (s *Server) quotaAdmission(c Config) admission.Interface {
	return quotaadmission.Plugin{
		Enforcer: c.enforcer(), Remote: c.Replicas != nil, Migrating: func() bool { return c.Host != nil && c.HostMigrating() },
		Limits: func(ctx context.Context, namespace string) ([]corev1.ResourceList, error) {
			return s.limitsOn(ctx, c, namespace)
		},
	}
}

// limitsOn reads the stored quotas of both kinds.
func (s *Server) limitsOn(ctx context.Context, c Config, namespace string) (limits []corev1.ResourceList, err error) {
	ctx = request.WithNamespace(ctx, namespace)
	var own runtime.Object
	if c.Host != nil {
		own, err = c.Host.Client.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	} else {
		own, err = s.endpointsOf(corev1.SchemeGroupVersion)["resourcequotas"].(rest.Lister).List(ctx, new(metainternalversion.ListOptions))
	}
	if err != nil {
		return nil, err
	}
	for _, quota := range own.(*corev1.ResourceQuotaList).Items {
		limits = append(limits, quota.Spec.Hard)
	}
	if !c.servesQuotaGroup() {
		return limits, nil
	}
	applied, err := s.appliedQuotas(c).List(ctx, new(metainternalversion.ListOptions))
	if err != nil {
		return nil, err
	}
	for _, quota := range applied.(*quotav1.AppliedClusterResourceQuotaList).Items {
		limits = append(limits, quota.Spec.Quota.Hard)
	}
	return limits, nil
}
