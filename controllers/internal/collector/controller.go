// Package collector is a standalone server's garbage collector. It deletes objects whose owners are gone,
// and carries out foreground and orphan deletion.
package collector

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
)

type controller struct {
	reconcile.Env
	graph *graph
}

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := controller{Env: env, graph: newGraph()}
	env.Cache.Listen(func(changes []client.Change) {
		for _, object := range c.graph.apply(changes) {
			queue.Add(client.KeyOf(object))
		}
	})
	return c.reconcile
}

func isFinalizing(object client.Object, finalizer string) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), finalizer)
}

func (c controller) reconcile(ctx context.Context, key client.Key) error {
	cached := c.Cache.Lookup(key)
	if cached == nil {
		return nil
	}
	f := c.graph.family(cached.GetUID())
	if f.object == nil {
		return nil
	}
	if acted, err := c.asDependent(ctx, f); acted {
		return err
	}
	return c.asOwner(ctx, f)
}

// asDependent deletes an object that has lost all its owners, or else drops its references to lost ones.
func (c controller) asDependent(ctx context.Context, f family) (acted bool, err error) {
	references := f.object.GetOwnerReferences()
	var kept []metav1.OwnerReference
	var lost, awaited int
	for i, owner := range f.owners {
		switch reference := references[i]; {
		case owner == nil && c.Cache.Has(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()):
			lost++
		case owner != nil && isFinalizing(owner, metav1.FinalizerDeleteDependents):
			awaited++
		case owner != nil && isFinalizing(owner, metav1.FinalizerOrphanDependents):
		default:
			// An owner of a kind that is not served may well exist elsewhere.
			kept = append(kept, reference)
		}
	}
	switch {
	case len(kept) == len(references):
		return false, nil
	case lost+awaited < len(references):
		edited := client.ShallowCopy(f.object)
		edited.SetOwnerReferences(kept)
		return true, c.Client.Update(ctx, edited)
	case f.object.GetDeletionTimestamp() != nil:
		return false, nil
	case awaited > 0 && slices.ContainsFunc(f.dependents, func(d client.Object) bool { return isFinalizing(d, metav1.FinalizerDeleteDependents) }):
		// It may be part of a cycle, in which each would wait for the next.
		return true, c.Client.Delete(ctx, f.object, metav1.DeletePropagationBackground)
	case awaited > 0:
		return true, c.Client.Delete(ctx, f.object, metav1.DeletePropagationForeground)
	default:
		return true, c.Client.Delete(ctx, f.object, "")
	}
}

// asOwner lets a deleted object go once its dependents have let go of it, or have gone.
func (c controller) asOwner(ctx context.Context, f family) error {
	if isFinalizing(f.object, metav1.FinalizerOrphanDependents) && len(f.dependents) == 0 {
		return reconcile.RemoveFinalizer(ctx, c.Client, f.object, metav1.FinalizerOrphanDependents)
	}
	if isFinalizing(f.object, metav1.FinalizerDeleteDependents) && !slices.ContainsFunc(f.dependents, func(d client.Object) bool { return blocks(d, f.object) }) {
		return reconcile.RemoveFinalizer(ctx, c.Client, f.object, metav1.FinalizerDeleteDependents)
	}
	return nil
}
