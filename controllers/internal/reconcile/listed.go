package reconcile

import (
	"context"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

// Listed is a cluster-scoped kind that ClusterQueues refer to by names of type Name.
type Listed[T client.Object, Name ~string] struct {
	// Noun and Source are for the Event that tells why a deletion waits.
	Noun, Source string
	NamesIn      func(*kueue.ClusterQueue) []Name
}

// HoldDeletion returns the controller that lets a deleted object go once no ClusterQueue lists it.
func (l Listed[T, Name]) HoldDeletion(env Env, queue *Queue) Func {
	OnChange(env.Cache, func(key client.Key, _, _ T) { queue.Add(key) })
	OnChange(env.Cache, func(_ client.Key, old, now *kueue.ClusterQueue) {
		if old != nil && (now == nil || now.Generation != old.Generation) {
			for _, name := range l.NamesIn(old) {
				queue.Add(client.KeyFor[T]("", string(name)))
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		object := env.Cache.Lookup(key)
		if object == nil || object.GetDeletionTimestamp() == nil {
			return nil
		}
		var users []string
		for _, q := range client.List[*kueue.ClusterQueue](env.Cache, "") {
			if slices.Contains(l.NamesIn(q), Name(key.Name)) {
				users = append(users, q.Name)
			}
		}
		if users == nil {
			return RemoveFinalizer(ctx, env.Client, object, kueue.ResourceInUseFinalizerName)
		}
		env.Events.Record(object, events.Event{
			Warning: true, Source: l.Source, Reason: "InUse",
			Message: "Deletion waits until no ClusterQueue lists this " + l.Noun + "; " + slices.Min(users) + " does",
		})
		return nil
	}
}
