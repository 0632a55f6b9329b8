package storage

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/util/flowcontrol"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// initialPage is how many keys a watch reads at a time, when it starts with all that exist.
	initialPage = 500
	// readAhead lets the handler see that more events follow, and send them in one piece.
	readAhead = 16
)

// cursor is a watch that reads the engine's log. It needs no history in memory, so it may fall behind.
type cursor struct {
	fileResource
	keys      kv.Range
	predicate apistorage.SelectionPredicate
	events    chan watch.Event
	stop      context.CancelFunc
}

func (c *cursor) ResultChan() <-chan watch.Event { return c.events }
func (c *cursor) Stop()                          { c.stop() }

// Watch fixes its starting point before it returns, so it shows each later write as an event of its own.
func (f fileResource) Watch(ctx context.Context, key string, options apistorage.ListOptions) (watch.Interface, error) {
	key, err := apistorage.PrepareKey(f.prefix, key, options.Recursive)
	if err != nil {
		return nil, err
	}
	asked, err := f.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	c := &cursor{fileResource: f, keys: kv.Key(f.config.Prefix + key), predicate: options.Predicate, events: make(chan watch.Event, readAhead)}
	if options.Recursive {
		c.keys = kv.Prefix(c.keys.Start)
	}
	ctx, c.stop = context.WithCancel(ctx)
	newest := f.store.Revision()
	go func() {
		defer close(c.events)
		if err := c.run(ctx, int64(asked), newest, options.SendInitialEvents); ctx.Err() == nil {
			_ = c.send(ctx, watch.Error, statusOf(err)) // It fails only if nobody listens any more.
		}
	}()
	flowcontrol.WatchInitialized(ctx)
	return c, nil
}

func (c *cursor) run(ctx context.Context, asked, newest int64, sendInitial *bool) error {
	after, streamsList := asked, sendInitial != nil && *sendInitial
	if streamsList && asked > newest {
		return apistorage.NewTooLargeResourceVersionError(uint64(asked), uint64(newest), 1)
	}
	if asked == 0 || streamsList {
		after = newest
	}
	if streamsList || asked == 0 && sendInitial == nil {
		if err := c.sendAll(ctx, after); err != nil {
			return err
		}
	}
	if streamsList {
		if err := c.sendBookmark(ctx, after, true); err != nil {
			return err
		}
	}
	changes := kv.Watch{Range: c.keys, After: after, Progress: c.predicate.AllowWatchBookmarks, Brief: c.predicate.Empty()}
	return c.store.engine.Watch(ctx, changes, func(batch kv.Batch) error {
		if len(batch.Events) == 0 {
			return c.sendBookmark(ctx, batch.Revision, false)
		}
		for _, event := range batch.Events {
			if err := c.sendChange(ctx, event); err != nil {
				return err
			}
		}
		return nil
	})
}

// sendAll pages over keys alone, so that a client which does not read holds no page of values.
func (c *cursor) sendAll(ctx context.Context, revision int64) error {
	for keys := (kv.Query{Range: c.keys, Revision: revision, Limit: initialPage, Spare: func(int64) bool { return true }}); ; {
		page, err := c.store.engine.Read(ctx, keys)
		if err != nil {
			return err
		}
		for _, entry := range page.Entries {
			if err := c.sendExisting(ctx, entry, revision); err != nil {
				return err
			}
			keys.Start = kv.Key(entry.Key).End
		}
		if page.Count <= initialPage {
			return nil
		}
	}
}

func (c *cursor) sendExisting(ctx context.Context, entry kv.Entry, at int64) error {
	object := c.recall(entry.Revision)
	if object == nil {
		page, err := c.store.engine.Read(ctx, kv.Query{Range: kv.Key(entry.Key), Revision: at})
		if err != nil {
			return err
		}
		return c.sendChange(ctx, kv.Event{Entry: page.Entries[0]})
	}
	if matches, err := c.predicate.Matches(object); !matches {
		return err
	}
	return c.send(ctx, watch.Added, object)
}

// sendChange shows an object that enters the selection as added, and one that leaves it as deleted.
func (c *cursor) sendChange(ctx context.Context, event kv.Event) (err error) {
	var now, before runtime.Object
	if !event.Deleted {
		if now, err = c.selected(ctx, event.Entry, event.Revision); err != nil {
			return err
		}
	}
	if event.Previous != nil && now != nil && c.predicate.Empty() {
		return c.send(ctx, watch.Modified, now)
	}
	if event.Previous != nil {
		if before, err = c.selected(ctx, *event.Previous, event.Revision); err != nil {
			return err
		}
	}
	switch {
	case now != nil && before != nil:
		return c.send(ctx, watch.Modified, now)
	case now != nil:
		return c.send(ctx, watch.Added, now)
	case before != nil:
		return c.send(ctx, watch.Deleted, before)
	}
	return nil
}

// selected returns an entry's object with a resource version, or nil if the watch's selectors leave it out.
func (c *cursor) selected(ctx context.Context, entry kv.Entry, version int64) (runtime.Object, error) {
	object, err := c.decode(ctx, entry)
	if err != nil {
		return nil, fmt.Errorf("decoding revision %d, of %s: %w", entry.Revision, entry.Key, err)
	}
	if matches, err := c.predicate.Matches(object); !matches {
		return nil, err
	}
	return object, c.Versioner().UpdateObject(object, uint64(version))
}

// recall returns nil, or an object whose own fields may be set, as an encoder does with the kind.
func (c *cursor) recall(revision int64) runtime.Object {
	known := c.store.decoded.at(revision)
	if known == nil {
		return nil
	}
	object := c.newObject()
	reflect.ValueOf(object).Elem().Set(reflect.ValueOf(known).Elem())
	return object
}

func (c *cursor) decode(ctx context.Context, entry kv.Entry) (runtime.Object, error) {
	if object := c.recall(entry.Revision); object != nil {
		return object, nil
	}
	data, _, err := c.config.Transformer.TransformFromStorage(ctx, entry.Value, value.DefaultContext(entry.Key))
	if err != nil {
		return nil, err
	}
	return runtime.Decode(c.config.Codec, data)
}

func (c *cursor) sendBookmark(ctx context.Context, revision int64, endsList bool) error {
	if !c.predicate.AllowWatchBookmarks {
		return nil
	}
	mark := c.newObject()
	err := c.Versioner().UpdateObject(mark, uint64(revision))
	if err == nil && endsList {
		err = apistorage.AnnotateInitialEventsEndBookmark(mark)
	}
	if err != nil {
		return err
	}
	return c.send(ctx, watch.Bookmark, mark)
}

func (c *cursor) send(ctx context.Context, kind watch.EventType, object runtime.Object) error {
	select {
	case c.events <- watch.Event{Type: kind, Object: object}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// statusOf is what a client is told of the end of its watch.
func statusOf(err error) runtime.Object {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if errors.Is(err, kv.ErrCompacted) {
		status = apierrors.NewResourceExpired("too old resource version: its history has been compacted")
	} else if !ok {
		status = apierrors.NewInternalError(err)
	}
	return &status.ErrStatus
}
