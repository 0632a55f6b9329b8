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
	"sync"
	"sync/atomic"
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
	// Shared is nil unless Sluice has replicas. It is what they share.
	Shared Secrets
}

// Registration is started in three steps: EnforceWebhooks, PublishAPIs, Run. Of replicas only
// the one that leads takes them, with Lead and Settle for the first.
type Registration struct {
	Config
	started string
	changed host.Signal
	watched []cache.Store
	// applying keeps an older list of webhooks from being written over a newer one.
	applying sync.Mutex
	// proved is the digest of the webhooks that were last seen to be in force.
	proved atomic.Value
	// following is set while the objects are another replica's to write.
	following    atomic.Bool
	leadingSince atomic.Pointer[string]
}

// New changes nothing on the host.
func New(ctx context.Context, c Config) (*Registration, error) {
	r := &Registration{Config: c, started: time.Now().UTC().Format(startedLayout), changed: host.NewSignal()}
	c.Webhooks.Listen(r.changed.Raise)
	if c.Shared == nil {
		return r, nil
	}
	return r, r.join(ctx)
}

// EnforceWebhooks returns once the host has been seen to call them. Review must be served by then.
func (r *Registration) EnforceWebhooks(ctx context.Context) error {
	if err := r.claim(ctx); err != nil {
		return err
	}
	return r.Settle(ctx)
}

// claim points the host at this Sluice.
func (r *Registration) claim(ctx context.Context) error {
	// An earlier Sluice may have had an IP address, which the Service would go on leading to.
	if !r.Address.IP.IsValid() {
		err := r.Host.Client.DiscoveryV1().EndpointSlices(r.Host.Namespace).Delete(ctx, host.Name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	// An object that the host refuses is an error at once.
	_, err := r.applyWebhooks(ctx)
	return err
}

// Settle returns once the webhooks that are listed now, or later ones, have been seen to be in force.
func (r *Registration) Settle(ctx context.Context) error {
	if set, err := r.webhookSet(); err != nil || r.proved.Load() == set.digest {
		return err
	}
	return await(ctx, "the host to call the webhooks", func(ctx context.Context) error {
		set, err := r.applyWebhooks(ctx)
		if err == nil {
			err = r.prove(ctx, set)
		}
		// A follower does not hear when the webhooks change again.
		if err == nil && !r.following.Load() {
			r.proved.Store(set.digest)
		}
		return err
	})
}

// applyWebhooks applies all but the APIServices, unless that is up to another replica.
func (r *Registration) applyWebhooks(ctx context.Context) (webhookSet, error) {
	r.applying.Lock()
	defer r.applying.Unlock()
	set, err := r.webhookSet()
	if err != nil || r.following.Load() {
		return set, err
	}
	if r.proved.Load() != set.digest {
		r.proved.Store("")
	}
	return set, r.apply(ctx, r.webhookObjects(set))
}

// webhookObjects starts with those that say which Sluice wrote them, so that an earlier one gives way first.
func (r *Registration) webhookObjects(set webhookSet) []client.Object {
	return slices.Concat([]client.Object{set.mutating, set.validating}, r.service(), []client.Object{r.caConfigMap(set.bundle)})
}

// PublishAPIs returns once they answer through the host. It then watches the registration until ctx ends.
func (r *Registration) PublishAPIs(ctx context.Context) error {
	if err := r.apply(ctx, r.apiServices(r.Certificate.bundle())); err != nil {
		return err
	}
	if err := r.withdrawOthers(ctx); err != nil {
		return err
	}
	set, err := r.webhookSet()
	if err != nil {
		return err
	}
	r.watched = nil
	for _, object := range slices.Concat(r.webhookObjects(set), r.apiServices(set.bundle)) {
		store, err := r.Host.Watch(ctx, host.ResourceOf(object), object.GetNamespace(), object.GetName(), r.changed.Raise)
		if err != nil {
			return err
		}
		r.watched = append(r.watched, store)
	}
	return await(ctx, "the APIs to answer through the host", r.answers)
}

// withdrawOthers removes Sluice's APIServices for a group that it no longer serves. Left without a server, they
// would keep the host from deleting any namespace.
func (r *Registration) withdrawOthers(ctx context.Context) error {
	for _, version := range host.GroupVersions() {
		if slices.Contains(r.Versions, version) {
			continue
		}
		_, ours, err := r.Host.Registered(ctx, version)
		if ours {
			err = r.Host.Dynamic.Resource(host.APIServices()).Delete(ctx, host.APIServiceName(version), metav1.DeleteOptions{})
		}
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
			return errReplaced(later)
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

func errReplaced(started string) error {
	return fmt.Errorf("another Sluice, which started at %s, has attached to this cluster", started)
}

// maintain returns when the authority's rotation needs it next.
func (r *Registration) maintain(ctx context.Context) (due time.Time, _ error) {
	set, err := r.applyWebhooks(ctx)
	if err != nil {
		return due, err
	}
	if err := r.apply(ctx, r.apiServices(set.bundle)); err != nil {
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
			return errors.Join(ctx.Err(), err)
		case time.Since(start) > patience:
			return fmt.Errorf("waited %s for %s: %w", patience, what, err)
		case time.Since(complained) > complaintInterval:
			klog.FromContext(ctx).Info("Waiting for "+what, "reason", err)
			complained = time.Now()
		}
		time.Sleep(delay)
	}
}
