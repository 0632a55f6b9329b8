// Package lease has the Lease by which standalone replicas elect their leader. Clients can only read it.
package lease

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
)

// Shape has a lifetime, which keeps the renewals out of the feed, and clears away a Lease that nobody uses any more.
func Shape() registry.Shape {
	return registry.Shape{
		Versions:   []schema.GroupVersion{coordinationv1.SchemeGroupVersion},
		Names:      crd.Names{Kind: "Lease", Plural: "leases", Singular: "lease"},
		Namespaced: true,
		Lifetime:   24 * time.Hour,
		Columns: []registry.Column{
			registry.TextColumn("Holder", func(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }),
			registry.AgeColumn(),
		},
	}
}

// reader is the verbs that are served.
type reader interface {
	rest.Storage
	rest.Scoper
	rest.SingularNameProvider
	rest.Getter
	rest.Lister
	rest.Watcher
}

// Endpoint hides the store's writes.
func Endpoint(store *genericregistry.Store) rest.Storage { return struct{ reader }{store} }

// Client has the calls that client-go's lock makes. They skip admission, so that no quota or missing namespace
// can stand in the way of an election.
type Client struct {
	coordinationv1client.LeaseInterface
	Store     *genericregistry.Store
	namespace string
}

// Leases implements coordinationv1client.LeasesGetter.
func (c Client) Leases(namespace string) coordinationv1client.LeaseInterface {
	return Client{Store: c.Store, namespace: namespace}
}

// Get implements coordinationv1client.LeaseInterface.
func (c Client) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	object, err := c.Store.Get(request.WithNamespace(ctx, c.namespace), name, &options)
	stored, _ := object.(*coordinationv1.Lease)
	return stored, err
}

// Create implements coordinationv1client.LeaseInterface.
func (c Client) Create(ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions) (*coordinationv1.Lease, error) {
	object, err := c.Store.Create(request.WithNamespace(ctx, c.namespace), lease.DeepCopy(), nil, &options)
	stored, _ := object.(*coordinationv1.Lease)
	return stored, err
}

// Update implements coordinationv1client.LeaseInterface.
func (c Client) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	object, _, err := c.Store.Update(request.WithNamespace(ctx, c.namespace), lease.Name, rest.DefaultUpdatedObjectInfo(lease), nil, nil, false, &options)
	stored, _ := object.(*coordinationv1.Lease)
	return stored, err
}
