package keeper

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/evaluator"
)

// These tests run in virtual time, against a host whose watches can be made to hang.

// fakeResource is a Feed.
type fakeResource struct {
	lock    sync.Mutex
	objects map[client.Key]client.Object
	watcher *watch.RaceFreeFakeWatcher
	// unlistable makes lists hang, and stalled keeps the present watch from seeing anything.
	unlistable, stalled bool
	listTime            time.Duration
	lists               int
}

func (*fakeResource) IsWatchListSemanticsUnSupported() bool { return true }

func (r *fakeResource) List(metav1.ListOptions) (runtime.Object, error) {
	time.Sleep(r.listTime)
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.lists++; r.unlistable {
		return nil, context.DeadlineExceeded
	}
	list := new(metav1.List)
	for _, object := range r.objects {
		list.Items = append(list.Items, runtime.RawExtension{Object: object})
	}
	r.watcher, r.stalled = watch.NewRaceFreeFake(), false
	return list, nil
}

func (r *fakeResource) setUnlistable(unlistable bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.unlistable = unlistable
}

func (r *fakeResource) Watch(metav1.ListOptions) (watch.Interface, error) { return r.watcher, nil }

func (r *fakeResource) Read(_ context.Context, namespace, name string) (metav1.Object, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for key, object := range r.objects {
		if key.Namespace == namespace && key.Name == name {
			return object, nil
		}
	}
	return nil, nil
}

func (r *fakeResource) write(event watch.EventType, object client.Object) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.objects[client.KeyOf(object)] = object; event == watch.Deleted {
		delete(r.objects, client.KeyOf(object))
	}
	if r.watcher != nil && !r.stalled {
		r.watcher.Action(event, object)
	}
}

// fakeCluster has the resources that are served.
type fakeCluster map[string]*fakeResource

func (c fakeCluster) Find(_ context.Context, resource schema.GroupResource) (Feed, error) {
	if r := c[resource.String()]; r != nil {
		return r, nil
	}
	return nil, ErrNotServed
}

func (c fakeCluster) serve(resources ...string) {
	for _, name := range resources {
		c[name] = &fakeResource{objects: map[client.Key]client.Object{}}
	}
}

type fakeJournal struct {
	lock    sync.Mutex
	values  map[string][]byte
	failure error
}

func (j *fakeJournal) List(context.Context) (map[string][]byte, error) {
	j.lock.Lock()
	defer j.lock.Unlock()
	return maps.Clone(j.values), nil
}

func (j *fakeJournal) Create(_ context.Context, name string, value []byte) error {
	j.lock.Lock()
	defer j.lock.Unlock()
	if j.failure == nil {
		j.values[name] = value
	}
	return j.failure
}

func (j *fakeJournal) Delete(_ context.Context, name string) error {
	j.lock.Lock()
	defer j.lock.Unlock()
	delete(j.values, name)
	return nil
}

type emptyFeed struct{ client.Feed }

func (emptyFeed) Snapshot(context.Context) ([]client.Object, int64, error) { return nil, 0, nil }

// cachedClient is never ahead of the cache.
type cachedClient struct {
	client.Client
	cache *client.Cache
}

func (c cachedClient) Get(_ context.Context, key client.Key) (client.Object, error) {
	if object := c.cache.Lookup(key); object != nil {
		return object, nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

type fixture struct {
	*Keeper
	t       testing.TB
	cache   *client.Cache
	host    fakeCluster
	journal *fakeJournal
	version int
	stop    func()
	// settle waits until the keeper has nothing more to do at this moment.
	settle func()
}

func newFixture(t testing.TB, settle func()) *fixture {
	f := &fixture{t: t, host: fakeCluster{}, journal: &fakeJournal{values: map[string][]byte{}}, settle: settle, stop: func() {}}
	f.host.serve("pods", "persistentvolumeclaims", "secrets")
	var err error
	f.cache, err = client.NewCache(t.Context(), emptyFeed{})
	require.NoError(t, err)
	f.restart()
	t.Cleanup(func() { f.stop() })
	return f
}

// run has the namespaces a and b in the team.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, synctest.Wait)
		f.addNamespace("a", "team")
		f.addNamespace("b", "team")
		test(t, f)
	})
}

func (f *fixture) restart() {
	f.stop()
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), logr.Discard()))
	var err error
	f.Keeper, err = Config{
		Cache: f.cache, Client: cachedClient{cache: f.cache}, Cluster: f.host, Journal: f.journal, ResyncPeriod: time.Hour,
		Own: map[schema.GroupResource]reflect.Type{evaluator.Workloads(): reflect.TypeFor[*kueue.Workload]()},
	}.Start(ctx)
	require.NoError(f.t, err)
	result := make(chan error)
	go func() { result <- f.Run(ctx) }()
	f.stop = func() {
		cancel()
		require.NoError(f.t, <-result)
	}
	f.settle()
}

func (f *fixture) parse(object client.Object, path, text string) client.Object {
	require.NoError(f.t, yaml.UnmarshalStrict([]byte(text), object))
	namespace, name, _ := strings.Cut(path, "/")
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetUID(uuid.NewUUID())
	return object
}

func (f *fixture) stamp(object client.Object) client.Object {
	f.version++
	object = object.DeepCopyObject().(client.Object)
	object.SetResourceVersion(strconv.Itoa(f.version))
	object.SetGeneration(int64(f.version))
	return object
}

// put is for what is in the cache.
func (f *fixture) put(object client.Object) {
	f.cache.Mirror(object).OnAdd(f.stamp(object), false)
	f.settle()
}

func (f *fixture) remove(object client.Object) {
	f.cache.Mirror(object).OnDelete(object)
	f.settle()
}

func (f *fixture) addNamespace(name, team string) client.Object {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
	f.put(namespace)
	return namespace
}

// limit sets the team's quota.
func (f *fixture) limit(hard string) {
	quota := f.parse(new(quotav1.ClusterResourceQuota), "/team", "spec: {selector: {labels: {matchLabels: {team: team}}}, quota: {hard: {"+hard+"}}}")
	quota.SetUID("team")
	f.put(quota)
}

func (f *fixture) report() Report {
	report, ok := f.Report(client.Get[*quotav1.ClusterResourceQuota](f.cache, "", "team"))
	require.True(f.t, ok)
	return report
}

func show(list corev1.ResourceList) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		items = append(items, string(name)+"="+new(list[name]).String())
	}
	return strings.Join(items, " ")
}

func (f *fixture) requireUsed(want string) {
	f.t.Helper()
	require.Equal(f.t, want, show(f.report().Total))
}

func (f *fixture) creation(resource, path, text string) tenant.Request {
	request := tenant.Request{Resource: schema.ParseGroupResource(resource)}
	request.Object = f.parse(evaluator.For(request.Resource).New(), path, text)
	return request
}

func (f *fixture) pod(path, cpu string) tenant.Request {
	return f.creation("pods", path, "spec: {containers: [{name: c, resources: {requests: {cpu: "+cpu+"}}}]}")
}

func (f *fixture) review(request tenant.Request) error { return f.Review(f.t.Context(), request) }

// store is the host's part of a write. Its result can be edited into an update.
func (f *fixture) store(request tenant.Request) tenant.Request {
	stored := f.stamp(request.Object)
	f.host[request.Resource.String()].write(watch.Modified, stored)
	f.settle()
	return tenant.Request{Resource: request.Resource, Old: stored, Object: stored.DeepCopyObject().(client.Object)}
}

func (f *fixture) create(request tenant.Request) tenant.Request {
	f.t.Helper()
	require.NoError(f.t, f.review(request))
	return f.store(request)
}

func (f *fixture) delete(request tenant.Request) {
	f.host[request.Resource.String()].write(watch.Deleted, request.Object)
	f.settle()
}

func (f *fixture) pass(d time.Duration) {
	time.Sleep(d)
	f.settle()
}
