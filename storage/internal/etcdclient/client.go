// Package etcdclient presents a kv.Store as the etcd client that Kubernetes' stock store expects, in
// process. It implements the calls that this store makes; the conformance tests notice a new one.
package etcdclient

import (
	"context"
	"errors"
	"net/http"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"

	"sluice.dev/sluice/storage/internal/kv"
)

// The watch cache serves consistent lists and watch-lists only if a process-wide checker says that the
// backend reports progress. The stock checker asks etcd's endpoints for their version, and we have none.
func init() {
	feature.DefaultFeatureSupportChecker = withProgress{feature.DefaultFeatureSupportChecker}
}

type withProgress struct{ feature.FeatureSupportChecker }

func (c withProgress) Supports(f storage.Feature) bool {
	return f == storage.RequestWatchProgress || c.FeatureSupportChecker.Supports(f)
}

// New returns a client of store that needs no closing.
func New(store kv.Store) *kubernetes.Client {
	base := clientv3.NewCtxClient(context.Background())
	base.KV = ranges{store: store}
	base.Watcher = watches{store: store}
	base.Lease = leases{}
	client := &kubernetes.Client{Client: base}
	client.Kubernetes = writes{Interface: client, store: store}
	return client
}

type queuedKey struct{}

// WithQueued returns a context whose writes call queued as kv.Write.Queued.
func WithQueued(ctx context.Context, queued func()) context.Context {
	return context.WithValue(ctx, queuedKey{}, queued)
}

type spareKey struct{}

// WithSpare returns a context whose reads have spare as kv.Query.Spare.
func WithSpare(ctx context.Context, spare func(revision int64) bool) context.Context {
	return context.WithValue(ctx, spareKey{}, spare)
}

// writes replaces the etcd transactions of the stock client, whose reads go through ranges.
type writes struct {
	kubernetes.Interface
	store kv.Store
}

func (w writes) OptimisticPut(ctx context.Context, key string, value []byte, expect int64, options kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	write := kv.Write{Key: key, Value: value, Expect: expect}
	write.Queued, _ = ctx.Value(queuedKey{}).(func())
	if options.LeaseID != clientv3.NoLease {
		write.Expires = time.UnixMilli(int64(options.LeaseID))
	}
	outcome, err := w.store.Write(ctx, write)
	return kubernetes.PutResponse{KV: keyValue(outcome.Current), Succeeded: outcome.Applied, Revision: outcome.Revision}, etcdError(err)
}

func (w writes) OptimisticDelete(ctx context.Context, key string, expect int64, _ kubernetes.DeleteOptions) (kubernetes.DeleteResponse, error) {
	outcome, err := w.store.Write(ctx, kv.Write{Key: key, Delete: true, Expect: expect})
	return kubernetes.DeleteResponse{KV: keyValue(outcome.Current), Succeeded: outcome.Applied, Revision: outcome.Revision}, etcdError(err)
}

type ranges struct {
	clientv3.KV
	store kv.Store
}

func (r ranges) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	op := clientv3.OpGet(key, options...)
	spare, _ := ctx.Value(spareKey{}).(func(int64) bool)
	page, err := r.store.Read(ctx, kv.Query{
		Range: rangeOf(op), Spare: spare, Revision: max(op.Rev(), 0), Limit: op.Limit(), KeysOnly: op.IsKeysOnly(), CountOnly: op.IsCountOnly(),
	})
	if err != nil {
		return nil, etcdError(err)
	}
	response := &clientv3.GetResponse{
		Header: &etcdserverpb.ResponseHeader{Revision: page.Revision},
		Count:  page.Count,
		More:   !op.IsCountOnly() && page.Count > int64(len(page.Entries)),
	}
	for i := range page.Entries {
		response.Kvs = append(response.Kvs, keyValue(&page.Entries[i]))
	}
	return response, nil
}

// GetStream answers as an older etcd would, which makes the caller list by pages.
func (ranges) GetStream(context.Context, string, ...clientv3.OpOption) (clientv3.GetStreamChan, error) {
	return nil, status.Error(codes.Unimplemented, "range streams are not supported")
}

// leases needs no state: Kubernetes never renews or revokes one, so a lease's ID can be its deadline.
type leases struct{ clientv3.Lease }

func (leases) Grant(_ context.Context, seconds int64) (*clientv3.LeaseGrantResponse, error) {
	deadline := time.Now().Add(time.Duration(seconds) * time.Second)
	return &clientv3.LeaseGrantResponse{ID: clientv3.LeaseID(deadline.UnixMilli()), TTL: seconds}, nil
}

func rangeOf(op clientv3.Op) kv.Range {
	if len(op.RangeBytes()) == 0 {
		return kv.Key(string(op.KeyBytes()))
	}
	return kv.Range{Start: string(op.KeyBytes()), End: string(op.RangeBytes())}
}

func keyValue(entry *kv.Entry) *mvccpb.KeyValue {
	if entry == nil {
		return nil
	}
	return &mvccpb.KeyValue{Key: []byte(entry.Key), Value: entry.Value, CreateRevision: entry.CreateRevision, ModRevision: entry.Revision}
}

// tooLarge is etcd's error to the handlers, which then try again without managed fields. To a client it is 413:
// etcd's would become 500, after which the outcome counts as unknown and the write is repeated.
type tooLarge struct{}

func (tooLarge) Error() string    { return rpctypes.ErrRequestTooLarge.Error() }
func (tooLarge) Code() codes.Code { return status.Code(rpctypes.ErrGRPCRequestTooLarge) }

func (tooLarge) Status() metav1.Status {
	return apierrors.NewRequestEntityTooLargeError("the object and its name exceed the storage's limit on a request").Status()
}

// etcdError returns etcd's errors unwrapped, because Kubernetes compares them with ==.
func etcdError(err error) error {
	switch {
	case errors.Is(err, kv.ErrCompacted):
		return rpctypes.ErrCompacted
	case errors.Is(err, kv.ErrFutureRevision):
		return rpctypes.ErrFutureRev
	case errors.Is(err, kv.ErrTooLarge):
		return tooLarge{}
	case errors.Is(err, kv.ErrUnavailable), errors.Is(err, kv.ErrSuperseded):
		return apierrors.NewServiceUnavailable(err.Error())
	case errors.Is(err, kv.ErrFull):
		// The registry passes a status on to the client as it is.
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: err.Error(),
		}}
	}
	return err
}
