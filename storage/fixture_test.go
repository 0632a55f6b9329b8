package storage

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/apitesting"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/example"
	examplev1 "k8s.io/apiserver/pkg/apis/example/v1"
	apistorage "k8s.io/apiserver/pkg/storage"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/storage/value"

	"sluice.dev/sluice/storage/internal/etcdclient"
	"sluice.dev/sluice/storage/internal/kv"
)

const (
	storedPrefix = "test!"
	patience     = time.Minute
	poll         = 5 * time.Millisecond
)

// layer is what sits on the engine.
type layer string

const (
	// stock and cached are for etcd.
	stock  layer = "stock"
	cached layer = "cached"
	onFile layer = "file"
)

// fixture is a store of Pods on a real file, built as the product builds it, with the suite's hooks.
type fixture struct {
	apistorage.Interface
	store       *Store
	layer       layer
	cached      bool
	engine      engine
	codec       runtime.Codec
	prefixing   *suite.PrefixTransformer
	transformer *swappable
	lists       *suite.KubernetesRecorder
	prefix      string
}

func newFixture(t *testing.T, engine engine, l layer, clusterScoped bool) *fixture {
	t.Cleanup(func() { require.NoError(t, engine.Close()) })

	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.SchemeGroupVersion)
	require.NoError(t, errors.Join(example.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	f := &fixture{
		layer: l, cached: l == cached, engine: engine, transformer: new(swappable),
		codec:     apitesting.TestCodec(serializer.NewCodecFactory(scheme), examplev1.SchemeGroupVersion),
		prefixing: suite.NewPrefixTransformer([]byte(storedPrefix), false),
	}
	f.transformer.set(f.prefixing)

	etcd := etcdclient.New(engine)
	f.lists = suite.NewKubernetesRecorder(etcd.Kubernetes)
	etcd.Kubernetes = f.lists
	keyFunc := apistorage.NamespaceKeyFunc
	if clusterScoped {
		keyFunc = apistorage.NoNamespaceKeyFunc
	}

	f.store = &Store{engine: engine, etcd: etcd, shared: l != onFile}
	options := f.store.RESTOptions(schema.GroupResource{Resource: "pods"}, f.codec, f.cached)
	if !f.cached {
		options.StorageConfig.Prefix = "" // The suite expects whole keys in some of the store's errors.
	}
	f.prefix = options.StorageConfig.Prefix
	options.StorageConfig.Transformer = f.transformer
	store, destroy, err := options.Decorator(options.StorageConfig, "/pods/",
		func(pod runtime.Object) (string, error) { return keyFunc("/pods/", pod) },
		func() runtime.Object { return &example.Pod{} }, func() runtime.Object { return &example.PodList{} },
		podAttributes, nil, nil)
	require.NoError(t, err)
	t.Cleanup(destroy)
	require.Eventually(t, func() bool { return store.ReadinessCheck() == nil }, patience, poll)
	f.Interface = store
	return f
}

func podAttributes(object runtime.Object) (labels.Set, fields.Set, error) {
	pod := object.(*example.Pod)
	return pod.Labels, fields.Set{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName,
		"spec.restartPolicy": string(pod.Spec.RestartPolicy), "status.phase": string(pod.Status.Phase),
	}, nil
}

func (f *fixture) checkStored(ctx context.Context, t *testing.T, key string) {
	page, err := f.engine.Read(ctx, kv.Query{Range: kv.Key(f.prefix + key)})
	require.NoError(t, err)
	require.Len(t, page.Entries, 1)
	stored, err := runtime.Decode(f.codec, page.Entries[0].Value[len(storedPrefix):])
	require.NoError(t, err)
	require.Empty(t, stored.(*example.Pod).ResourceVersion)
}

// checkReads holds the store to reading no more objects than a page needs. The cache reads when it likes.
func (f *fixture) checkReads(t *testing.T, _, objects uint64) {
	if !f.cached {
		require.Equal(t, objects, f.prefixing.GetReadsAndReset())
	}
}

// advance moves the revision with a write outside the resource.
func (f *fixture) advance(ctx context.Context, t *testing.T) int64 {
	outcome, err := f.engine.Write(ctx, kv.Write{Key: "/other/" + strconv.FormatInt(f.engine.Revision(), 10)})
	require.NoError(t, err)
	require.True(t, outcome.Applied)
	return outcome.Revision
}

func (f *fixture) compact(ctx context.Context, t *testing.T, resourceVersion string) {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	require.NoError(t, err)
	f.advance(ctx, t) // The suite counts on it: Kubernetes' compactor for etcd writes a key.
	require.NoError(t, f.engine.Compact(ctx, revision))
	// The cache polls for compactions, every 15 seconds.
	require.Eventually(t, func() bool {
		return apierrors.IsResourceExpired(f.GetList(ctx, "/pods/", apistorage.ListOptions{
			ResourceVersion: strconv.FormatInt(revision-1, 10), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
			Predicate: apistorage.Everything, Recursive: true,
		}, &example.PodList{}))
	}, patience, 20*poll)
}

func (f *fixture) UpdateTransformer(modify suite.TransformerModifier) func() {
	f.transformer.set(modify(f.prefixing))
	return func() { f.transformer.set(f.prefixing) }
}

func (f *fixture) UpdatePrefixTransformer(modify suite.PrefixTransformerModifier) func() {
	return f.UpdateTransformer(func(value.Transformer) value.Transformer {
		return modify(suite.NewPrefixTransformer([]byte(storedPrefix), false))
	})
}

func (f *fixture) setUnreadable(on bool) {
	if on {
		f.transformer.set(unreadable{Transformer: f.prefixing, err: errors.New("unreadable")})
	} else {
		f.transformer.set(f.prefixing)
	}
}

// withSettledCreates is for tests that expect a watch from "any" version to start with their objects.
func (f *fixture) withSettledCreates() apistorage.Interface { return settledCreates{f} }

type settledCreates struct{ apistorage.Interface }

func (s settledCreates) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	if err := s.Interface.Create(ctx, key, object, out, ttl); err != nil {
		return err
	}
	return s.Get(ctx, key, apistorage.GetOptions{ResourceVersion: out.(*example.Pod).ResourceVersion}, &example.Pod{})
}

// swappable lets a test replace the transformer, which the stock store keeps private.
type swappable struct {
	current atomic.Pointer[value.Transformer]
}

func (s *swappable) set(transformer value.Transformer) { s.current.Store(&transformer) }

func (s *swappable) TransformFromStorage(ctx context.Context, data []byte, key value.Context) ([]byte, bool, error) {
	return (*s.current.Load()).TransformFromStorage(ctx, data, key)
}

func (s *swappable) TransformToStorage(ctx context.Context, data []byte, key value.Context) ([]byte, error) {
	return (*s.current.Load()).TransformToStorage(ctx, data, key)
}

type unreadable struct {
	value.Transformer
	err error
}

func (u unreadable) TransformFromStorage(context.Context, []byte, value.Context) ([]byte, bool, error) {
	return nil, false, u.err
}
