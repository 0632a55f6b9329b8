package storage

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"sluice.dev/sluice/storage/internal/bolt"
)

func newFileFixture(t *testing.T) *fixture {
	engine, err := bolt.Open(t.TempDir(), bolt.Options{Reserve: 64 << 10})
	require.NoError(t, err)
	f := newFixture(t, engine, onFile, false)
	f.transformer.set(identity.NewEncryptCheckTransformer()) // As in the product.
	return f
}

func (f *fixture) createPod(t *testing.T, name string) *example.Pod {
	pod := &example.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"from": "file"}}}
	require.NoError(t, f.Create(t.Context(), "/pods/ns/"+name, pod, pod, 0))
	return pod
}

func (f *fixture) watchPods(t *testing.T, resourceVersion string) <-chan watch.Event {
	w, err := f.Watch(t.Context(), "/pods/", apistorage.ListOptions{ResourceVersion: resourceVersion, Predicate: apistorage.Everything, Recursive: true})
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w.ResultChan()
}

func TestReadsUseDecodedObjectsOnlyAtTheirRevision(t *testing.T) {
	f, ctx := newFileFixture(t), t.Context()
	held := f.createPod(t, "a")
	held.Labels["from"] = "memory" // Only so that the test can tell where a read got it.
	f.store.ShareAll(map[int64]runtime.Object{f.store.Revision(): held})
	sources := func() []string {
		var pod example.Pod
		var list example.PodList
		require.NoError(t, f.Get(ctx, "/pods/ns/a", apistorage.GetOptions{}, &pod))
		require.NoError(t, f.GetList(ctx, "/pods/", apistorage.ListOptions{Predicate: apistorage.Everything, Recursive: true}, &list))
		return []string{pod.Labels["from"], list.Items[0].Labels["from"], (<-f.watchPods(t, "")).Object.(*example.Pod).Labels["from"]}
	}
	require.Equal(t, []string{"memory", "memory", "memory"}, sources())

	require.NoError(t, f.GuaranteedUpdate(ctx, "/pods/ns/a", new(example.Pod), false, nil, apistorage.SimpleUpdate(func(pod runtime.Object) (runtime.Object, error) {
		pod.(*example.Pod).Labels["from"] = "update"
		return pod, nil
	}), nil))
	require.Equal(t, "memory", held.Labels["from"], "the update had no copy of its own")
	require.Equal(t, []string{"update", "update", "update"}, sources())
}

func TestDecodedHoldsOnlyWhatExists(t *testing.T) {
	var store Store
	store.ShareAll(map[int64]runtime.Object{})
	first, second := new(example.Pod), new(example.Pod)
	store.Share(Change{Revision: 1}, first)
	store.Share(Change{Revision: 2, replaces: 1}, second)
	require.Len(t, store.decoded.objects, 1)
	require.Same(t, second, store.decoded.at(2))
	store.Share(Change{Revision: 3, replaces: 2, Deleted: true}, second)
	require.Empty(t, store.decoded.objects)
}

func TestWatchStartsWithSeveralPagesAndMayFallBehind(t *testing.T) {
	f := newFileFixture(t)
	const before, all = initialPage + 1, initialPage + 10*readAhead
	name := func(i int) string { return strconv.Itoa(10_000 + i) }
	var events <-chan watch.Event
	for i := range all {
		if i == before {
			events = f.watchPods(t, "0")
		}
		f.createPod(t, name(i))
	}
	for i := range all {
		event := <-events
		require.Equal(t, watch.Added, event.Type)
		require.Equal(t, name(i), event.Object.(*example.Pod).Name)
	}
}

func TestWatchFromCompactedHistoryGets410(t *testing.T) {
	f := newFileFixture(t)
	old := f.createPod(t, "a")
	f.compact(t.Context(), t, f.createPod(t, "b").ResourceVersion)
	event := <-f.watchPods(t, old.ResourceVersion)
	require.Equal(t, watch.Error, event.Type)
	require.EqualValues(t, 410, event.Object.(*metav1.Status).Code)
}
