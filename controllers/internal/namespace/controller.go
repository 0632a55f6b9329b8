// Package namespace empties a standalone server's deleted namespaces, and then lets them go.
package namespace

import (
	"context"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
)

// deleters is high because concurrent deletions share their commits.
const deleters = 64

type controller struct{ reconcile.Env }

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := controller{env}
	env.Cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			name := change.Latest().GetNamespace()
			if namespace, ok := change.Latest().(*corev1.Namespace); ok {
				name = namespace.Name
			}
			if name != "" && !c.isLive(name) {
				queue.Add(client.KeyFor[*corev1.Namespace]("", name))
			}
		}
	})
	return c.reconcile
}

func (c controller) isLive(name string) bool {
	namespace := client.Get[*corev1.Namespace](c.Cache, "", name)
	return namespace != nil && namespace.DeletionTimestamp == nil
}

// reconcile also empties a namespace that is gone: a create can be admitted just before the deletion,
// and stored just after it.
func (c controller) reconcile(ctx context.Context, key client.Key) error {
	// In this order, the contents cannot be those of a later namespace of the same name.
	contents := c.Cache.InNamespace(key.Name)
	namespace := client.Get[*corev1.Namespace](c.Cache, "", key.Name)
	if namespace != nil && namespace.DeletionTimestamp == nil {
		return nil
	}
	if namespace != nil && namespace.Status.Phase != corev1.NamespaceTerminating {
		terminating := client.ShallowCopy(namespace)
		terminating.Status.Phase = corev1.NamespaceTerminating
		return c.Client.UpdateStatus(ctx, terminating)
	}
	if len(contents) > 0 {
		return c.deleteAll(ctx, contents)
	}
	if namespace == nil {
		return nil
	}
	if err := c.Client.DeleteAll(ctx, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: key.Name}}); err != nil {
		return err
	}
	return reconcile.RemoveFinalizer(ctx, c.Client, namespace, client.NamespaceFinalizer)
}

func (c controller) deleteAll(ctx context.Context, objects []client.Object) error {
	var group errgroup.Group
	group.SetLimit(deleters)
	for _, object := range objects {
		if object.GetDeletionTimestamp() == nil {
			group.Go(func() error {
				if err := c.Client.Delete(ctx, object, metav1.DeletePropagationBackground); !apierrors.IsNotFound(err) {
					return err
				}
				return nil
			})
		}
	}
	return group.Wait()
}
