package apiserver

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/emicklei/go-restful/v3"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/advice"
)

func addOwnTypes(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(v1alpha1.GroupVersion(), &v1alpha1.Explanation{}, &v1alpha1.Trial{})
	scheme.AddKnownTypes(v1alpha1.GroupVersion(),
		&v1alpha1.Delivery{}, &v1alpha1.DeliveryList{},
		&v1alpha1.MemberCluster{}, &v1alpha1.MemberClusterList{},
		&v1alpha1.NodeGroup{}, &v1alpha1.NodeGroupList{},
		&v1alpha1.Placement{}, &v1alpha1.PlacementList{},
		&v1alpha1.PlacementPolicy{}, &v1alpha1.PlacementPolicyList{},
	)
	metav1.AddToGroupVersion(scheme, v1alpha1.GroupVersion())
}

// installOwnGroup serves sluice.dev.
func (s *Server) installOwnGroup(c Config, authorize authorizer.Authorizer) error {
	version, serializer := v1alpha1.GroupVersion(), withoutProtobuf{s.codecs}
	s.scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, &v1alpha1.Explanation{}, &v1alpha1.Trial{})
	advising := advice.Config{Settings: c.Settings, Scheme: s.scheme, Resources: s.resources, Authorizer: authorize, Adviser: c.Leader}
	if c.Host != nil {
		advising.Host = c.Host.Client
	}
	served := s.endpointsOf(version)
	maps.Copy(served, advising.Endpoints())
	err := s.generic.InstallAPIGroup(&server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{version},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{version.Version: served},
		OptionsExternalVersion:       &corev1.SchemeGroupVersion,
		Scheme:                       s.scheme, ParameterCodec: metav1.ParameterCodec, NegotiatedSerializer: serializer,
	})
	if err != nil {
		return err
	}
	return s.addBackups(backups{resource: version.WithResource("backups").GroupResource(), store: c.Store, authorizer: authorize, serializer: serializer})
}

// addBackups gives the group a route that the installer cannot make, since a backup is no object. It then has to
// replace the installer's discovery too.
func (s *Server) addBackups(handler http.Handler) error {
	version, services := v1alpha1.GroupVersion(), s.generic.Handler.GoRestfulContainer.RegisteredWebServices()
	root := server.APIGroupPrefix + "/" + version.String()
	service := services[slices.IndexFunc(services, func(service *restful.WebService) bool { return service.RootPath() == root })]
	service.Route(service.GET("/backups").Operation("watchSluiceV1alpha1Backup").Doc("download a backup").
		Produces("*/*").Returns(http.StatusOK, "OK", "").
		To(func(r *restful.Request, w *restful.Response) { handler.ServeHTTP(w.ResponseWriter, r.Request) }))

	resources := []metav1.APIResource{
		{Name: "backups", SingularName: "backup", Kind: "Backup", Verbs: []string{"watch"}},
		{Name: "explanations", SingularName: "explanation", Kind: "Explanation", Namespaced: true, Verbs: []string{"get"}},
		{Name: "trials", SingularName: "trial", Kind: "Trial", Namespaced: true, Verbs: []string{"create"}},
	}
	for _, r := range s.resources {
		if r.Versions[0] == version {
			resources = append(resources, r.Discovery()...)
		}
	}
	service.SetDynamicRoutes(true)
	if err := service.RemoveRoute(root+"/", http.MethodGet); err != nil {
		return fmt.Errorf("replacing the discovery of %s: %w", version, err)
	}
	discovery.NewAPIVersionHandler(s.codecs, version, discovery.APIResourceListerFunc(func() []metav1.APIResource { return resources })).AddToWebService(service)
	aggregated, err := endpoints.ConvertGroupVersionIntoToDiscovery(resources)
	for _, resource := range aggregated {
		resource.ResponseKind.Group, resource.ResponseKind.Version = version.Group, version.Version
		for _, subresource := range resource.Subresources {
			*subresource.ResponseKind = *resource.ResponseKind
		}
	}
	s.generic.AggregatedDiscoveryGroupManager.AddGroupVersion(version.Group, apidiscoveryv2.APIVersionDiscovery{
		Version: version.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent, Resources: aggregated,
	})
	return err
}
