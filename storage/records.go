package storage

import (
	"context"
	"fmt"
	"strings"

	"sluice.dev/sluice/storage/internal/kv"
)

// Records is a folder of values that no API serves, and that never change. Concurrent writes share a commit.
type Records struct {
	store  *Store
	prefix string
	epoch  Epoch
}

// Records returns the folder of that name.
func (s *Store) Records(folder string) Records {
	return Records{store: s, prefix: privatePrefix + folder + "/"}
}

// In returns the same folder for one epoch, whatever the contexts of its writes.
func (r Records) In(e Epoch) Records {
	r.epoch = e
	return r
}

// List returns all the values by name.
func (r Records) List(ctx context.Context) (map[string][]byte, error) {
	page, err := r.store.engine.Read(ctx, kv.Query{Range: kv.Prefix(r.prefix)})
	values := make(map[string][]byte, len(page.Entries))
	for _, entry := range page.Entries {
		values[strings.TrimPrefix(entry.Key, r.prefix)] = entry.Value
	}
	return values, err
}

// Create returns once the value is durable.
func (r Records) Create(ctx context.Context, name string, value []byte) error {
	outcome, err := r.store.engine.Write(WithEpoch(ctx, r.epoch), kv.Write{Key: r.prefix + name, Value: value, Essential: true})
	if err == nil && !outcome.Applied {
		return fmt.Errorf("%s%s exists already", r.prefix, name)
	}
	return err
}

// Delete does nothing if there is no such value.
func (r Records) Delete(ctx context.Context, name string) error {
	page, err := r.store.engine.Read(ctx, kv.Query{Range: kv.Key(r.prefix + name)})
	if err == nil && len(page.Entries) > 0 {
		_, err = r.store.engine.Write(WithEpoch(ctx, r.epoch), kv.Write{Key: r.prefix + name, Delete: true, Expect: page.Entries[0].Revision})
	}
	return err
}
