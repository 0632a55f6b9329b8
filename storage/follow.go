package storage

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/storage/internal/kv"
)

// Change is one write to an object.
type Change struct {
	Resource schema.GroupResource
	Revision int64
	Deleted  bool
	// Data is the encoded object: for a deletion, as it last was.
	Data []byte
	// replaces is the object's revision until then, or 0.
	replaces int64
}

// Follow delivers the changes to all resources after a revision, in order, until ctx ends or something
// fails. Watches of single resources cannot do that: they have no order among them.
func (s *Store) Follow(ctx context.Context, after int64, deliver func([]Change) error) error {
	const prefix = objectPrefix + "/"
	return s.engine.Watch(ctx, kv.Watch{Range: kv.Prefix(prefix), After: after, KeepsHistory: true, Brief: true}, func(batch kv.Batch) error {
		if len(batch.Events) == 0 {
			return nil
		}
		changes := make([]Change, len(batch.Events))
		for i, event := range batch.Events {
			resource, _, _ := strings.Cut(event.Key[len(prefix):], "/")
			changes[i] = Change{Resource: schema.ParseGroupResource(resource), Revision: event.Revision, Deleted: event.Deleted, Data: event.Value}
			if event.Previous != nil {
				changes[i].replaces = event.Previous.Revision
			}
			if event.Deleted {
				changes[i].Data = event.Previous.Value
			}
		}
		return deliver(changes)
	})
}
