package etcdclient

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"sluice.dev/sluice/storage/internal/kv"
)

type watches struct{ store kv.Store }

func (w watches) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	op := clientv3.OpGet(key, options...)
	watch := kv.Watch{Range: rangeOf(op), After: op.Rev() - 1, Progress: op.IsProgressNotify()}
	responses := make(chan clientv3.WatchResponse)
	send := func(response clientv3.WatchResponse) error {
		select {
		case responses <- response:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	go func() {
		defer close(responses)
		err := w.store.Watch(ctx, watch, func(batch kv.Batch) error { return send(watchResponse(batch)) })
		if ctx.Err() != nil {
			return
		}
		last := clientv3.WatchResponse{Canceled: true, CancelReason: err.Error()}
		if errors.Is(err, kv.ErrCompacted) {
			last.CompactRevision = w.store.CompactRevision()
		}
		_ = send(last) // It fails only if nobody listens any more.
	}()
	return responses
}

func (w watches) RequestProgress(context.Context) error {
	w.store.RequestProgress()
	return nil
}

func (watches) Close() error { return nil }

func watchResponse(batch kv.Batch) clientv3.WatchResponse {
	response := clientv3.WatchResponse{Header: &etcdserverpb.ResponseHeader{Revision: batch.Revision}}
	for i := range batch.Events {
		event := &batch.Events[i]
		converted := &clientv3.Event{Type: clientv3.EventTypePut, Kv: keyValue(&event.Entry), PrevKv: keyValue(event.Previous)}
		if event.Deleted {
			converted.Type = clientv3.EventTypeDelete
		}
		response.Events = append(response.Events, converted)
	}
	return response
}
