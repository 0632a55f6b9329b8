// Package sweep removes objects that have outlived their namespace. The host empties a namespace before it
// lets it go, so they come only from a restored backup, or from a deletion that was forced while Sluice was away.
package sweep

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

const (
	// gatherTime lets one pass over all objects serve many namespaces.
	gatherTime = time.Second
	// firstPassTimeout keeps an object that cannot be removed from holding up all admission.
	firstPassTimeout = 10 * time.Second
)

// Sweeper follows a cache that mirrors the host.
type Sweeper struct {
	host   *host.Host
	client client.Client
	cache  *client.Cache
	due    host.Signal
}

// Start sweeps once, so that a scheduler that starts afterwards preempts nobody for a leftover.
func Start(ctx context.Context, h *host.Host, c client.Client, cache *client.Cache) *Sweeper {
	s := &Sweeper{host: h, client: c, cache: cache, due: host.NewSignal()}
	cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			if _, ok := change.Old.(*corev1.Namespace); ok && change.New == nil {
				s.due.Raise()
			}
		}
	})
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, firstPassTimeout, true, func(ctx context.Context) (bool, error) { return s.pass(ctx), nil })
	if err != nil {
		s.due.Raise()
	}
	return s
}

// Run sweeps whenever a namespace goes, until ctx ends.
func (s *Sweeper) Run(ctx context.Context) error {
	for {
		select {
		case <-s.due:
		case <-ctx.Done():
			return nil
		}
		// It fails only when ctx ends.
		_ = wait.PollUntilContextCancel(ctx, gatherTime, false, func(ctx context.Context) (bool, error) { return s.pass(ctx), nil })
	}
}

// isLeftover takes a namespace that may be nil. An object without the annotation was made while Sluice stood
// alone. Nothing says that its namespace was ever the host's, so its absence is no deletion.
func isLeftover(object client.Object, namespace *corev1.Namespace) bool {
	uid, stamped := object.GetAnnotations()[host.NamespaceUIDAnnotation]
	if !stamped || namespace == nil {
		return stamped
	}
	// An object that is newer than its namespace was stamped from a cache that was behind.
	return uid != string(namespace.UID) && !namespace.CreationTimestamp.Before(new(object.GetCreationTimestamp()))
}

// pass reports whether it found nothing to do.
func (s *Sweeper) pass(ctx context.Context) (clean bool) {
	suspects := map[string][]client.Object{}
	look := func(object client.Object) {
		if name := object.GetNamespace(); isLeftover(object, client.Get[*corev1.Namespace](s.cache, "", name)) {
			suspects[name] = append(suspects[name], object)
		}
	}
	for _, w := range client.ListAll[*kueue.Workload](s.cache) {
		look(w)
	}
	for _, queue := range client.ListAll[*kueue.LocalQueue](s.cache) {
		look(queue)
	}
	for name, objects := range suspects {
		if err := s.sweep(ctx, name, objects); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Could not remove what a deleted namespace left; will try again", "namespace", name)
		}
	}
	return len(suspects) == 0
}

func (s *Sweeper) sweep(ctx context.Context, name string, suspects []client.Object) error {
	// The cache may be behind, so only the host itself is believed.
	namespace, err := s.host.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		namespace = nil
	} else if err != nil {
		return err
	}
	for _, object := range suspects {
		if !isLeftover(object, namespace) {
			continue
		}
		if err := s.remove(ctx, object); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// remove takes two passes for an object with finalizers. Those who would remove them went with the namespace.
func (s *Sweeper) remove(ctx context.Context, object client.Object) error {
	if len(object.GetFinalizers()) > 0 {
		edited := client.ShallowCopy(object)
		edited.SetFinalizers(nil)
		return s.client.Update(ctx, edited)
	}
	klog.FromContext(ctx).Info("Removing an object whose namespace was deleted", "object", client.KeyOf(object))
	return s.client.Delete(ctx, object, metav1.DeletePropagationBackground)
}
