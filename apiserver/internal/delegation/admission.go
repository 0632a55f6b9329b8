package delegation

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	webhookinitializer "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/restmapper"
	"k8s.io/klog/v2"
)

// rediscovery is how soon a policy can have parameters of a new kind.
const rediscovery = 30 * time.Second

// pluginsFor leaves out the plugins whose resource the host does not serve. Their informers would never
// fill, and every write would be refused.
func pluginsFor(served []metav1.APIResource) (on, off []string) {
	on = []string{lifecycle.PluginName}
	for _, plugin := range []struct{ name, resource string }{
		{mutatingpolicy.PluginName, "mutatingadmissionpolicies"},
		{mutatingwebhook.PluginName, "mutatingwebhookconfigurations"},
		{validatingpolicy.PluginName, "validatingadmissionpolicies"},
		{validatingwebhook.PluginName, "validatingwebhookconfigurations"},
	} {
		if slices.ContainsFunc(served, func(r metav1.APIResource) bool { return r.Name == plugin.resource }) {
			on = append(on, plugin.name)
		} else {
			off = append(off, plugin.name)
		}
	}
	return on, off
}

// Admit applies the host's webhooks and policies, and follows them until ctx ends. It comes after Authorize.
func Admit(ctx context.Context, config *server.Config, client kubernetes.Interface, parameters dynamic.Interface) error {
	served, err := client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, admissionregistrationv1.SchemeGroupVersion.String())
	if err != nil {
		return fmt.Errorf("discovering the host's admission resources: %w", err)
	}
	on, off := pluginsFor(served.APIResources)
	klog.FromContext(ctx).Info("Chose admission plugins by what the host serves", "on", on, "off", off)

	factory := informers.NewSharedInformerFactory(client, 0)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	go wait.Until(mapper.Reset, rediscovery, ctx.Done())
	plugins := admission.NewPlugins()
	server.RegisterAllAdmissionPlugins(plugins)
	unconfigured, err := admission.ReadAdmissionConfiguration(on, "", runtime.NewScheme())
	if err != nil {
		return err
	}
	chain, err := plugins.NewFromPlugins(on, unconfigured, admission.PluginInitializers{
		initializer.NewAPIServerIDInitializer(config.APIServerID),
		initializer.New(client, parameters, factory, config.Authorization.Authorizer, feature.DefaultFeatureGate, config.EffectiveVersion, ctx.Done(), mapper),
		webhookinitializer.NewPluginInitializer(nil, serviceResolver{factory.Core().V1().Services().Lister()}),
	}, nil)
	if err != nil {
		return err
	}
	config.AdmissionControl = admission.NewChainHandler(chain, namespaceStamp{cached: factory.Core().V1().Namespaces().Lister(), live: client.CoreV1().Namespaces()})

	factory.Start(ctx.Done())
	syncing, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return factory.WaitForCacheSyncWithContext(syncing).AsError()
}

// serviceResolver finds the host's webhooks without its DNS, which only its pods have.
type serviceResolver struct{ services corev1listers.ServiceLister }

func (r serviceResolver) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	service, err := r.services.Services(namespace).Get(name)
	if err != nil {
		return nil, err
	}
	address := cmp.Or(service.Spec.ClusterIP, service.Spec.ExternalName)
	if address == corev1.ClusterIPNone {
		return nil, fmt.Errorf("the Service %s/%s has no cluster IP", namespace, name)
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(address, strconv.Itoa(int(port)))}, nil
}
