package apiserver

import (
	"cmp"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibilityv1beta1 "sigs.k8s.io/kueue/apis/visibility/v1beta1"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apiserver/internal/auth"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/admissioncheck"
	"sluice.dev/sluice/apiserver/internal/registry/clusterqueue"
	"sluice.dev/sluice/apiserver/internal/registry/clusterresourcequota"
	"sluice.dev/sluice/apiserver/internal/registry/cohort"
	"sluice.dev/sluice/apiserver/internal/registry/delivery"
	"sluice.dev/sluice/apiserver/internal/registry/event"
	"sluice.dev/sluice/apiserver/internal/registry/lease"
	"sluice.dev/sluice/apiserver/internal/registry/localqueue"
	"sluice.dev/sluice/apiserver/internal/registry/membercluster"
	"sluice.dev/sluice/apiserver/internal/registry/multikueuecluster"
	"sluice.dev/sluice/apiserver/internal/registry/namespace"
	"sluice.dev/sluice/apiserver/internal/registry/nodegroup"
	"sluice.dev/sluice/apiserver/internal/registry/placement"
	"sluice.dev/sluice/apiserver/internal/registry/placementpolicy"
	"sluice.dev/sluice/apiserver/internal/registry/provisioningconfig"
	"sluice.dev/sluice/apiserver/internal/registry/resourceflavor"
	"sluice.dev/sluice/apiserver/internal/registry/resourcequota"
	"sluice.dev/sluice/apiserver/internal/registry/topology"
	"sluice.dev/sluice/apiserver/internal/registry/workload"
)

// eventLifetime is Kubernetes' default.
const eventLifetime = time.Hour

// kueueVersions starts with the storage version.
func kueueVersions() []schema.GroupVersion {
	return []schema.GroupVersion{kueue.GroupVersion, kueuev1beta1.GroupVersion}
}

// newScheme has the external types. Each resource adds its internal version as it is built.
func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Namespace{}, &corev1.NamespaceList{}, &corev1.Event{}, &corev1.EventList{})
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ResourceQuota{}, &corev1.ResourceQuotaList{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	scheme.AddUnversionedTypes(corev1.SchemeGroupVersion,
		&metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	auth.AddReviewsToScheme(scheme)
	addOwnTypes(scheme)
	return scheme, errors.Join(
		addCapacityTypes(scheme), coordinationv1.AddToScheme(scheme),
		kueue.AddToScheme(scheme), kueuev1beta1.AddToScheme(scheme), scheme.SetVersionPriority(kueueVersions()...),
		visibility.AddToScheme(scheme), visibilityv1beta1.AddToScheme(scheme), quotav1.AddToScheme(scheme),
	)
}

// newResources is the table of what Sluice serves. After an error it returns those that need destroying.
func newResources(
	backend registry.Backend, definitions map[string]*crd.Definition, c Config, arrivals *workload.Arrivals, authorize authorizer.Authorizer,
) (resources []*registry.Resource, err error) {
	settings := c.Settings
	add := func(r *registry.Resource, failure error) {
		if err = errors.Join(err, failure); failure == nil {
			resources = append(resources, r)
		}
	}
	custom := func(kind string) registry.Shape { return registry.Custom(definitions[kind], kueueVersions()...) }
	decodedFirst := func(kind string) registry.Shape {
		shape := custom(kind)
		shape.DecodedFirst = true
		return shape
	}
	add(registry.New(backend, decodedFirst("ResourceFlavor"), resourceflavor.Rules()))
	add(registry.New(backend, decodedFirst("ClusterQueue"), clusterqueue.Rules(settings)))
	add(registry.New(backend, custom("Workload"), workload.Rules(arrivals)))
	add(registry.New(backend, custom("LocalQueue"), localqueue.Rules(settings)))
	add(registry.New(backend, custom("Cohort"), cohort.Rules(settings)))
	add(registry.New(backend, custom("WorkloadPriorityClass"), registry.Rules[*kueue.WorkloadPriorityClass]{}))
	add(registry.New(backend, custom("AdmissionCheck"), admissioncheck.Rules()))
	add(registry.New(backend, custom("Topology"), topology.Rules()))
	add(registry.New(backend, custom("MultiKueueCluster"), multikueuecluster.Rules()))
	add(registry.New(backend, custom("MultiKueueConfig"), registry.Rules[*kueue.MultiKueueConfig]{}))
	add(registry.New(backend, delivery.Shape(), delivery.Rules(authorize)))
	add(registry.New(backend, membercluster.Shape(), membercluster.Rules()))
	add(registry.New(backend, nodegroup.Shape(), nodegroup.Rules(settings, c.Host != nil)))
	add(registry.New(backend, placement.Shape(), placement.Rules()))
	add(registry.New(backend, placementpolicy.Shape(), placementpolicy.Rules()))
	add(registry.New(backend, custom("ProvisioningRequestConfig"), provisioningconfig.Rules(c.Host != nil)))
	if c.servesQuotaGroup() {
		add(registry.New(backend, clusterresourcequota.Shape(), clusterresourcequota.Rules()))
	}
	if c.Host == nil {
		add(registry.New(backend, resourcequota.Shape(), resourcequota.Rules()))
		add(registry.New(backend, namespace.Shape(), namespace.Rules()))
		add(registry.New(backend, event.Shape(cmp.Or(c.EventLifetime, eventLifetime)), event.Rules()))
		addCapacityResources(backend, add)
		add(registry.New(backend, lease.Shape(), registry.Rules[*coordinationv1.Lease]{}))
	}
	return resources, err
}
