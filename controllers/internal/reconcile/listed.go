package reconcile

import (
	"context"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

// Listed is a cluster-scoped kind that the cluster-scoped objects of type User refer to, by names of type Name.
type Listed[T, User client.Object, Name ~string] struct {
	// Until and Source are for the Event that tells why a deletion waits.
	Until, Source string
	NamesIn       func(User) []Name
}

// HoldDeletion returns the controller that lets a deleted object go once no user lists it.
func (l Listed[T, User, Name]) HoldDeletion(env Env, queue *Queue) Func {
	OnChange(env.Cache, func(key client.Key, _, _ T) { queue.Add(key) })
	env.Cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			if old, ok := change.Old.(User); ok && (change.New == nil || change.New.GetGeneration() != old.GetGeneration()) {
				for _, name := range l.NamesIn(old) {
					queue.Add(client.KeyFor[T]("", string(name)))
				}
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		object := env.Cache.Lookup(key)
		if object == nil || object.GetDeletionTimestamp() == nil {
			return nil
		}
		var users []string
		for _, user := range client.List[User](env.Cache, "") {
			if slices.Contains(l.NamesIn(user), Name(key.Name)) {
				users = append(users, user.GetName())
			}
		}
		if users == nil {
			return RemoveFinalizer(ctx, env.Client, object, kueue.ResourceInUseFinalizerName)
		}
		env.Events.Record(object, events.Event{
			Warning: true, Source: l.Source, Reason: "InUse",
			Message: "Deletion waits until " + l.Until + "; " + slices.Min(users) + " does",
		})
		return nil
	}
}
