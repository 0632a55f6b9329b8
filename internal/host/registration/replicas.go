package registration

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/host"
)

const (
	// startedName is part of the stored format.
	startedName = "replicas/started-at"
	// leadingAnnotation says when the replica that wrote an object began to lead.
	leadingAnnotation = "sluice.dev/leading-since"
)

// join makes the replicas one Sluice to the host, with one time of start. If another has attached since that time,
// they take the cluster back, as a restart does.
func (r *Registration) join(ctx context.Context) error {
	r.following.Store(true)
	now := []byte(r.started)
	load := func() ([]byte, error) {
		return r.Shared.LoadOrCreate(ctx, startedName, func() ([]byte, error) { return now, nil })
	}
	// The host comes first: what a replica has written there is stored already.
	registered, err := r.registeredStart(ctx)
	if err != nil {
		return err
	}
	started, err := load()
	if err == nil && registered > string(started) {
		// Whichever replica's time is stored will do, and Lead notices if none was.
		_ = r.Shared.Replace(ctx, startedName, started, now)
		started, err = load()
	}
	r.started = string(started)
	return err
}

// Lead takes over the writing of the objects, until follow is called. It does not wait for the host to act on them.
func (r *Registration) Lead(ctx context.Context) (follow func(), _ error) {
	registered, err := r.registeredStart(ctx)
	if err == nil && registered > r.started {
		err = errReplaced(registered)
	}
	if err == nil {
		err = r.Certificate.Refresh(ctx)
	}
	if err == nil {
		err = r.Certificate.resume(ctx, r.Host)
	}
	if err != nil {
		return nil, err
	}
	follow = func() {
		r.following.Store(true)
		r.proved.Store("")
	}
	r.leadingSince.Store(new(time.Now().UTC().Format(startedLayout)))
	r.following.Store(false)
	if err := r.claim(ctx); err != nil {
		follow()
		return nil, err
	}
	return follow, nil
}

// registeredStart is that of the Sluice that last attached, or empty.
func (r *Registration) registeredStart(ctx context.Context) (string, error) {
	object, err := r.Host.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, host.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	return object.Annotations[startedAnnotation], nil
}

func (r *Registration) apiServiceAnnotations() map[string]string {
	annotations := map[string]string{startedAnnotation: r.started}
	if since := r.leadingSince.Load(); since != nil {
		annotations[leadingAnnotation] = *since
	}
	return annotations
}
