// Package inprocess implements the client and the feed of package client directly on the registry,
// with no TLS, HTTP or JSON in between.
package inprocess

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/workload"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/stack"
	"sluice.dev/sluice/storage"
)

// Client does what the HTTP handlers would do around the registry: defaulting and admission for
// creates and updates. Status updates and deletions skip both.
type Client struct {
	resources map[reflect.Type]*registry.Resource
	scheme    *runtime.Scheme
	admission Admission
	user      user.Info
	epoch     storage.Epoch
}

// Admission is what the HTTP handlers give the admission chain.
type Admission struct {
	Chain   admission.Interface
	Objects admission.ObjectInterfaces
	// User is the name under which the chain sees the client.
	User string
}

var _ client.Client = (*Client)(nil)

// NewClient returns a client that acts as an administrator.
func NewClient(resources []*registry.Resource, scheme *runtime.Scheme, admit Admission) *Client {
	c := &Client{
		resources: map[reflect.Type]*registry.Resource{}, scheme: scheme, admission: admit,
		user: &user.DefaultInfo{Name: admit.User, Groups: []string{user.SystemPrivilegedGroup}},
	}
	for _, r := range resources {
		c.resources[r.Type] = r
	}
	return c
}

// In returns a client whose writes belong to an epoch.
func (c *Client) In(epoch storage.Epoch) *Client {
	fenced := *c
	fenced.epoch = epoch
	return &fenced
}

// begin panics on a type that is not served, which only a programming error can bring about.
func (c *Client) begin(ctx context.Context, key client.Key) (context.Context, *registry.Resource) {
	r := c.resources[key.Type]
	if r == nil {
		panic(fmt.Sprintf("%v is not served", key.Type))
	}
	return request.WithUser(request.WithNamespace(storage.WithEpoch(ctx, c.epoch), key.Namespace), c.user), r
}

func (c *Client) defaulted(object client.Object) runtime.Object {
	private := object.DeepCopyObject()
	c.scheme.Default(private)
	return private
}

func (c *Client) attributes(r *registry.Resource, object, old runtime.Object, key client.Key, operation admission.Operation, options runtime.Object) admission.Attributes {
	return admission.NewAttributesRecord(object, old, r.Kind(), key.Namespace, key.Name, r.Resource(), "", operation, options, false, c.user)
}

func (c *Client) mutate(ctx context.Context, attributes admission.Attributes) error {
	if chain, ok := c.admission.Chain.(admission.MutationInterface); ok && chain.Handles(attributes.GetOperation()) {
		return chain.Admit(ctx, attributes, c.admission.Objects)
	}
	return nil
}

// Get implements client.Client.
func (c *Client) Get(ctx context.Context, key client.Key) (client.Object, error) {
	ctx, r := c.begin(ctx, key)
	object, err := r.Main.Get(ctx, key.Name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return object.(client.Object), nil
}

// Create implements client.Client.
func (c *Client) Create(ctx context.Context, object client.Object) error {
	key := client.KeyOf(object)
	ctx, r := c.begin(ctx, key)
	private, options := c.defaulted(object), &metav1.CreateOptions{}
	attributes := c.attributes(r, private, nil, key, admission.Create, options)
	if err := c.mutate(ctx, attributes); err != nil {
		return err
	}
	_, err := r.Main.Create(ctx, private, rest.AdmissionToValidateObjectFunc(c.admission.Chain, attributes, c.admission.Objects), options)
	return err
}

// Update implements client.Client.
func (c *Client) Update(ctx context.Context, object client.Object) error {
	key := client.KeyOf(object)
	ctx, r := c.begin(ctx, key)
	options := &metav1.UpdateOptions{}
	mutate := func(ctx context.Context, object, old runtime.Object) (runtime.Object, error) {
		return object, c.mutate(ctx, c.attributes(r, object, old, key, admission.Update, options))
	}
	validate := rest.AdmissionToValidateObjectUpdateFunc(c.admission.Chain, c.attributes(r, nil, nil, key, admission.Update, options), c.admission.Objects)
	_, _, err := r.Main.Update(ctx, key.Name, rest.DefaultUpdatedObjectInfo(c.defaulted(object), mutate), nil, validate, false, options)
	return err
}

// UpdateStatus implements client.Client.
func (c *Client) UpdateStatus(ctx context.Context, object client.Object) error {
	ctx, r := c.begin(ctx, client.KeyOf(object))
	_, _, err := r.Status.Update(ctx, object.GetName(), statusUpdate{rest.DefaultUpdatedObjectInfo(object), object}, nil, nil, false, &metav1.UpdateOptions{})
	return err
}

// statusUpdate copies only the status. The registry takes the rest from the stored object.
type statusUpdate struct {
	rest.UpdatedObjectInfo
	object client.Object
}

func (u statusUpdate) UpdatedObject(_ context.Context, old runtime.Object) (_ runtime.Object, err error) {
	object := registry.WithPrivateStatus(u.object)
	if w, ok := object.(*kueue.Workload); ok {
		w.ManagedFields, err = workload.RecordOwnership(w, old.(*kueue.Workload))
	}
	return object, err
}

// QueueStatusUpdate implements client.Client.
func (c *Client) QueueStatusUpdate(ctx context.Context, object client.Object, done func(error)) {
	queue(ctx, object, c.UpdateStatus, done)
}

// QueueCreate implements client.Client.
func (c *Client) QueueCreate(ctx context.Context, object client.Object, done func(error)) {
	queue(ctx, object, c.Create, done)
}

func queue(ctx context.Context, object client.Object, write func(context.Context, client.Object) error, done func(error)) {
	queued := make(chan struct{})
	signal := sync.OnceFunc(func() { close(queued) })
	go func() {
		stack.Grow()
		err := write(storage.WithQueued(ctx, signal), object)
		signal() // A write that is refused early never gets a place.
		done(err)
	}()
	<-queued
}

// Delete implements client.Client.
func (c *Client) Delete(ctx context.Context, object client.Object, policy metav1.DeletionPropagation) error {
	ctx, r := c.begin(ctx, client.KeyOf(object))
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new(object.GetResourceVersion())}}
	if policy != "" {
		options.PropagationPolicy = &policy
	}
	_, _, err := r.Main.Delete(ctx, object.GetName(), rest.ValidateAllObjectFunc, options)
	return err
}

// DeleteAll implements client.Client.
func (c *Client) DeleteAll(ctx context.Context, example client.Object) error {
	ctx, r := c.begin(ctx, client.KeyOf(example))
	_, err := r.Main.DeleteCollection(ctx, rest.ValidateAllObjectFunc, &metav1.DeleteOptions{}, &metainternalversion.ListOptions{})
	return err
}
