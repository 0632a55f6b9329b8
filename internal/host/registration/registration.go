// Package registration makes the host send its requests to Sluice, and keeps it so: the Service, the webhook
// configurations, the APIServices, and the authority that they trust.
//
// All of it stays when Sluice stops, so that managed work cannot slip past its queue.
package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

const (
	// startedAnnotation says when the Sluice that wrote an object started. Its values sort as the times do.
	startedAnnotation = "sluice.dev/started-at"
	startedLayout     = "2006-01-02T15:04:05.000000000Z"

	// patience is how long the host gets to reach Sluice at start.
	patience = 2 * time.Minute
	// complaintInterval is between the log's lines on why it has not.
	complaintInterval = 5 * time.Second
	// repairDelay gathers changes, and paces a fight with whoever else edits the objects.
	repairDelay = 100 * time.Millisecond
	retryDelay  = 2 * time.Second
)

// Config is what a Registration is made from.
type Config struct {
	Host    *host.Host
	Address Address
	// Port is the one that Sluice listens on.
	Port        uint16
	Certificate *Certificate
	// Versions is what Sluice serves.
	Versions []schema.GroupVersion
	Webhooks host.Webhooks
}

// Registration is used in the order of its methods: EnforceWebhooks, PublishAPIs, Run.
type Registration struct {
	Config
	started string
	changed host.Signal
	watched []cache.Store
}

// New changes nothing on the host.
func New(c Config) *Registration {
	r := &Registration{Config: c, started: time.Now().UTC().Format(startedLayout), changed: host.NewSignal()}
	c.Webhooks.Listen(r.changed.Raise)
	return r
}

// EnforceWebhooks returns once the host has been seen to call them. Review must be served by then.
func (r *Registration) EnforceWebhooks(ctx context.Context) error {
	// An earlier Sluice may have had an IP address, which the Service would go on leading to.
	if !r.Address.IP.IsValid() {
		err := r.Host.Client.DiscoveryV1().EndpointSlices(r.Host.Namespace).Delete(ctx, host.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	bundle := r.Certificate.bundle()
	set, err := r.webhookSet(bundle)
	if err != nil {
		return err
	}
	objects := slices.Concat(set.objects(), r.service(), []client.Object{r.caConfigMap(bundle)})
	if err := r.apply(ctx, objects); err != nil {
		return err
	}
	return await(ctx, "the host to call the webhooks", func(ctx context.Context) error {
		if err := r.prove(ctx, set, bundle); err != nil {
			// An earlier Sluice that is about to give way may have undone something.
			return errors.Join(err, r.apply(ctx, objects))
		}
		return nil
	})
}

// PublishAPIs returns once they answer through the host. It then watches the registration until ctx ends.
func (r *Registration) PublishAPIs(ctx context.Context) error {
	if err := r.apply(ctx, r.apiServices(r.Certificate.bundle())); err != nil {
		return err
	}
	if err := r.withdrawOthers(ctx); err != nil {
		return err
	}
	objects, err := r.objects()
	if err != nil {
		return err
	}
	for _, object := range objects {
		store, err := r.Host.Watch(ctx, host.ResourceOf(object), object.GetNamespace(), object.GetName(), r.changed.Raise)
		if err != nil {
			return err
		}
		r.watched = append(r.watched, store)
	}
	return await(ctx, "the APIs to answer through the host", r.answers)
}

// withdrawOthers removes the APIServices of a group that has been turned off. Left without a server, they
// would keep the host from deleting any namespace.
func (r *Registration) withdrawOthers(ctx context.Context) error {
	for _, version := range host.GroupVersions() {
		if slices.Contains(r.Versions, version) {
			continue
		}
		err := r.Host.Dynamic.Resource(apiServices()).Delete(ctx, host.APIServiceName(version), metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// Run undoes changes to the registration, follows the webhooks, and rotates the authority, until ctx ends.
// It fails if Sluice has been replaced or uninstalled.
func (r *Registration) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		if later := r.laterStart(); later != "" {
			return fmt.Errorf("another Sluice, which started at %s, has attached to this cluster", later)
		}
		due, err := r.maintain(ctx)
		if apierrors.IsForbidden(err) {
			if missing, ok := errors.AsType[*host.MissingPermissionsError](r.Host.CheckPermissions(ctx)); ok {
				return missing
			}
		}
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not maintain the registration with the host; will try again")
			due = time.Now().Add(retryDelay)
		}
		select {
		case <-r.changed:
			time.Sleep(repairDelay)
		case <-time.After(time.Until(due)):
		case <-ctx.Done():
		}
	}
	return nil
}

// maintain returns when the authority's rotation needs it next.
func (r *Registration) maintain(ctx context.Context) (due time.Time, _ error) {
	objects, err := r.objects()
	if err != nil {
		return due, err
	}
	if err := r.apply(ctx, objects); err != nil {
		return due, err
	}
	if due = r.Certificate.published(time.Now()); time.Now().Before(due) {
		return due, nil
	}
	return due, r.Certificate.step(ctx)
}

// laterStart keeps two servers from sharing out the same quota: the one that started first gives way.
func (r *Registration) laterStart() string {
	for _, store := range r.watched {
		for _, object := range store.List() {
			if started := object.(metav1.Object).GetAnnotations()[startedAnnotation]; started > r.started {
				return started
			}
		}
	}
	return ""
}

// objects has the webhooks before the APIServices.
func (r *Registration) objects() ([]client.Object, error) {
	bundle := r.Certificate.bundle()
	set, err := r.webhookSet(bundle)
	if err != nil {
		return nil, err
	}
	return slices.Concat(set.objects(), r.service(), []client.Object{r.caConfigMap(bundle)}, r.apiServices(bundle)), nil
}

func (r *Registration) apply(ctx context.Context, objects []client.Object) error {
	for _, object := range objects {
		if err := host.Apply(ctx, r.Host.Dynamic, object); err != nil {
			return err
		}
	}
	return nil
}

// await tries until check succeeds, and says in the log why it does not.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	start := time.Now()
	complained := start
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		err := check(ctx)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case time.Since(start) > patience:
			return fmt.Errorf("waited %s for %s: %w", patience, what, err)
		case time.Since(complained) > complaintInterval:
			klog.FromContext(ctx).Info("Waiting for "+what, "reason", err)
			complained = time.Now()
		}
		time.Sleep(delay)
	}
}
