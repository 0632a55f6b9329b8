package manifests

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
)

// FieldManager is the name under which manifests are applied.
const FieldManager = "sluice-manifests"

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func namespaceIdentity(name string) identity {
	return identity{kind: corev1.SchemeGroupVersion.WithKind("Namespace").GroupKind(), name: name}
}

// target is a manifest with the place that it goes to.
type target struct {
	Manifest
	identity
	resource dynamic.ResourceInterface
}

// Apply sends the manifests by server-side apply, namespaces first. It tries all as a dry run before it stores any.
// Namespaces go to host, unless that is nil.
func Apply(ctx context.Context, config, host *rest.Config, manifests []Manifest) error {
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = logWarnings{}
	targets, err := resolve(config, host, manifests)
	if err != nil {
		return err
	}
	var errs []error
	for _, t := range targets {
		// A dry run cannot make a namespace. The server validates an object before it looks for that.
		err := t.apply(klog.NewContext(ctx, klog.Logger{}), []string{metav1.DryRunAll})
		comes := func(other target) bool { return other.identity == namespaceIdentity(t.namespace) }
		if !apierrors.IsNotFound(err) || !slices.ContainsFunc(targets, comes) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, t := range targets {
		log := klog.FromContext(ctx).WithValues("manifest", t.Source)
		err := t.apply(klog.NewContext(ctx, log), nil)
		// Only a server that starts can have objects deleted.
		if client.IsFull(err) {
			log.Error(err, "Skipped this manifest and those after it, until the next start")
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func resolve(config, host *rest.Config, manifests []Manifest) ([]target, error) {
	served, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var mapper meta.RESTMapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(served))
	core := objects
	if host != nil {
		if core, err = dynamic.NewForConfig(host); err != nil {
			return nil, err
		}
		ofHost := meta.NewDefaultRESTMapper(nil)
		ofHost.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
		mapper = meta.MultiRESTMapper{mapper, ofHost}
	}
	var namespaces, others []target
	sources := map[identity]string{}
	for _, m := range manifests {
		kind := m.Object.GroupVersionKind()
		mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			return nil, m.errorf("this server has no kind %s in %s", kind.Kind, m.Object.GetAPIVersion())
		} else if err != nil {
			return nil, m.errorf("%w", err)
		}
		t := target{Manifest: m, identity: identity{kind: kind.GroupKind(), name: m.Object.GetName()}}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			t.namespace = cmp.Or(m.Object.GetNamespace(), metav1.NamespaceDefault)
		}
		t.resource = objects.Resource(mapping.Resource).Namespace(t.namespace)
		// The second could fail on what the first has stored, which no dry run would show.
		if first, repeated := sources[t.identity]; repeated {
			return nil, m.errorf("%s %s is also in %s", kind.Kind, t.name, first)
		}
		sources[t.identity] = m.Source
		if t.identity == namespaceIdentity(t.name) {
			t.resource = core.Resource(mapping.Resource)
			namespaces = append(namespaces, t)
		} else {
			others = append(others, t)
		}
	}
	return append(namespaces, others...), nil
}

func (t target) apply(ctx context.Context, dryRun []string) error {
	_, err := t.resource.Apply(ctx, t.name, t.Object, metav1.ApplyOptions{FieldManager: FieldManager, Force: true, DryRun: dryRun})
	// Only a server that starts can finish deleting the namespace.
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		klog.FromContext(ctx).Info("Skipped, because its namespace is being deleted", "namespace", t.namespace)
	} else if err != nil {
		return t.errorf("%w", err)
	}
	return nil
}

type logWarnings struct{}

func (logWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	klog.FromContext(ctx).Info("Warning", "text", text)
}
