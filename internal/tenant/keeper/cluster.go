package keeper

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/tenant/evaluator"
)

// Cluster has the objects that are not Sluice's own.
type Cluster interface {
	// Find returns ErrNotServed if there is nothing to count.
	Find(ctx context.Context, resource schema.GroupResource) (Feed, error)
}

// Feed is one resource's objects in all namespaces, in the type that their evaluator takes.
type Feed interface {
	// ListerWatcher begins with a list that has every write which has been acknowledged.
	cache.ListerWatcher
	// Read returns an object's metadata as it is stored now, or nil.
	Read(ctx context.Context, namespace, name string) (metav1.Object, error)
}

type hostCluster struct {
	client   *kubernetes.Clientset
	metadata metadata.Interface
}

// NewCluster has clients of its own, so that live reads do not draw on the rate limit of admissions.
func NewCluster(config *rest.Config) (_ Cluster, err error) {
	var c hostCluster
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfig(config)
	return c, err
}

func (c hostCluster) Find(ctx context.Context, resource schema.GroupResource) (Feed, error) {
	version, err := c.versionOf(ctx, resource)
	if err != nil {
		return nil, err
	}
	objects := c.metadata.Resource(resource.WithVersion(version))
	all := inform.ListWatch(objects)
	if !evaluator.For(resource).NeedsOnlyMetadata() {
		all = cache.NewListWatchFromClient(c.client.CoreV1().RESTClient(), resource.Resource, metav1.NamespaceAll, fields.Everything())
	}
	// An older list could miss an object whose charge has been settled.
	return hostFeed{objects: objects, ListWatch: inform.Current(all, "")}, nil
}

// versionOf asks only about the resource's own group, so that another's broken server is no obstacle.
func (c hostCluster) versionOf(ctx context.Context, resource schema.GroupResource) (string, error) {
	groups, err := c.client.ServerGroupsWithContext(ctx)
	if err != nil {
		return "", fmt.Errorf("listing the host's API groups: %w", err)
	}
	i := slices.IndexFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
	if i < 0 {
		return "", ErrNotServed
	}
	for _, version := range groups.Groups[i].Versions {
		list, err := c.client.ServerResourcesForGroupVersionWithContext(ctx, version.GroupVersion)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return "", fmt.Errorf("listing the resources of %s: %w", version.GroupVersion, err)
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
			return r.Name == resource.Resource && r.Namespaced && slices.Contains(r.Verbs, "watch")
		}) {
			return version.Version, nil
		}
	}
	return "", ErrNotServed
}

type hostFeed struct {
	*cache.ListWatch
	objects metadata.Getter
}

// Read is a list, as the permission to get any resource would include such things as pods/exec.
func (f hostFeed) Read(ctx context.Context, namespace, name string) (metav1.Object, error) {
	list, err := f.objects.Namespace(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil || len(list.Items) == 0 {
		return nil, err
	}
	return &list.Items[0], nil
}
