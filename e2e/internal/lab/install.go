package lab

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/manifests"
)

// installWebhooks points those of a file at a local port, if their paths are wanted.
func (c *ControlPlane) installWebhooks(ctx context.Context, prefix, file string, port int, wanted func(path string) bool) error {
	configurations, err := manifests.Read([]string{file})
	if err != nil {
		return err
	}
	for _, m := range configurations {
		// This type has every field that these projects set in a validating configuration, too.
		var configuration admissionv1.MutatingWebhookConfiguration
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(m.Object.Object, &configuration); err != nil {
			return err
		}
		configuration.Name = prefix + "-" + configuration.Name // As in their releases.
		var kept []admissionv1.MutatingWebhook
		for _, webhook := range configuration.Webhooks {
			if path := *webhook.ClientConfig.Service.Path; wanted(path) {
				webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: new(fmt.Sprint("https://127.0.0.1:", port, path)), CABundle: c.bundle}
				kept = append(kept, webhook)
			}
		}
		configuration.Webhooks = kept
		if m.Object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration); err != nil {
			return err
		}
	}
	return manifests.Apply(ctx, c.Config, nil, configurations)
}

// InstallCRDs returns once the definitions in some files or folders are served.
func (c *ControlPlane) InstallCRDs(ctx context.Context, paths ...string) error {
	crds, err := manifests.Read(paths)
	if err != nil {
		return err
	}
	client := dynamic.NewForConfigOrDie(c.Config)
	for _, crd := range crds {
		// An apply would take several times as long, for the largest.
		if _, err := client.Resource(host.ResourceOf(crd.Object)).Create(ctx, crd.Object, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return c.apiserver.await(ctx, func(context.Context) bool {
		// An aggregated API that is away is an error, beside the rest.
		_, lists, _ := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerGroupsAndResources()
		resources, _ := discovery.GroupVersionResources(lists)
		served := sets.New[string]()
		for resource := range resources {
			served.Insert(resource.GroupResource().String())
		}
		return !slices.ContainsFunc(crds, func(crd manifests.Manifest) bool { return !served.Has(crd.Object.GetName()) })
	})
}
