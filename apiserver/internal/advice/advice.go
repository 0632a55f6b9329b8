// Package advice serves the explanations and trials of sluice.dev. It stores nothing: it decides what the caller may
// ask and be told, and the scheduler answers.
package advice

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/queuestatus"
)

// Config is what both resources work with.
type Config struct {
	Settings   *config.Settings
	Scheme     *runtime.Scheme
	Resources  []*registry.Resource
	Authorizer authorizer.Authorizer
	Adviser    queuestatus.Adviser
	// Host is nil when Sluice stands alone.
	Host kubernetes.Interface
}

// Endpoints is their storage by path.
func (c Config) Endpoints() map[string]rest.Storage {
	return map[string]rest.Storage{"explanations": explanations{c}, trialsResource().Resource: trials{c}}
}

func trialsResource() schema.GroupResource {
	return v1alpha1.GroupVersion().WithResource("trials").GroupResource()
}

// stored returns one of Kueue's resources, or nil.
func (c Config) stored(kind string) *registry.Resource {
	for _, r := range c.Resources {
		if r.Kind() == kueue.GroupVersion.WithKind(kind) {
			return r
		}
	}
	return nil
}

// about returns the context of a request for another resource. The registry takes the names in its errors from that,
// and the version whose schema it checks.
func about(ctx context.Context, resource schema.GroupVersionResource, namespace string) context.Context {
	return request.WithRequestInfo(request.WithNamespace(ctx, namespace), &request.RequestInfo{
		IsResourceRequest: true, APIGroup: resource.Group, APIVersion: resource.Version, Resource: resource.Resource, Namespace: namespace,
	})
}

// may is false when in doubt.
func (c Config) may(ctx context.Context, verb string, resource schema.GroupResource, namespace, name string) bool {
	user, _ := request.UserFrom(ctx)
	decision, _, _ := c.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: user, ResourceRequest: true, Verb: verb, APIGroup: resource.Group, APIVersion: "*", Resource: resource.Resource, Namespace: namespace, Name: name,
	})
	return decision == authorizer.DecisionAllow
}

// mayList asks once for each namespace, since attached that is a request to the host.
func (c Config) mayList(ctx context.Context) queuestatus.MayList {
	answers := map[string]bool{"": c.may(ctx, "list", kueue.Resource("workloads"), "", "")}
	return func(namespace string) bool {
		if _, asked := answers[namespace]; !asked {
			answers[namespace] = answers[""] || c.may(ctx, "list", kueue.Resource("workloads"), namespace, "")
		}
		return answers[namespace]
	}
}
