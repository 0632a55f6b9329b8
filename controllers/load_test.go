package controllers

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/metrics"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/workload"
)

// handFeed has one queue, and hands out the means to deliver more.
type handFeed struct {
	client.Feed
	deliver chan func([]client.Write)
}

func (handFeed) Snapshot(context.Context) ([]client.Object, int64, error) {
	return []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: "1", Name: "team"}},
		&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{UID: "2", Name: "main"}, Spec: kueue.ClusterQueueSpec{CohortName: "all"}},
		&kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{UID: "3", Namespace: "team", Name: "main"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "main"}},
	}, 1, nil
}

func (f handFeed) Follow(ctx context.Context, _ int64, deliver func([]client.Write)) error {
	f.deliver <- deliver
	<-ctx.Done()
	return nil
}

// noQueues is a scheduler that has nothing to report.
type noQueues struct{ queuestatus.Source }

func (noQueues) Listen(func(client.Key)) {}

func (noQueues) ClusterQueue(context.Context, string) (none queuestatus.Report[kueue.ClusterQueueStatus], _ error) {
	return none, nil
}

func (noQueues) LocalQueue(context.Context, string, string) (none queuestatus.Report[kueue.LocalQueueStatus], _ error) {
	return none, nil
}

type noCharges struct{ keeper.Journal }

func (noCharges) List(context.Context) (map[string][]byte, error) { return nil, nil }

// plainLife returns a function that takes a Workload from its creation to its deletion, past the listeners of a new cache.
func plainLife(ctx context.Context, t testing.TB) (*client.Cache, func()) {
	feed := handFeed{deliver: make(chan func([]client.Write))}
	cache, err := client.NewCache(ctx, feed)
	require.NoError(t, err)
	go func() { _ = cache.Run(ctx) }()
	deliver, now := <-feed.deliver, time.Now()

	created := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{UID: "4", Namespace: "team", Name: "plain"}, Spec: kueue.WorkloadSpec{QueueName: "main"}}
	created.Annotations = map[string]string{workload.QueuedAtAnnotation: new(workload.ArrivalClock).Next(now)}
	admitted := workload.Edit(created)
	admitted.Status.Admission = &kueue.Admission{ClusterQueue: "main"}
	workload.SetReserved(admitted, now)
	finished := workload.Edit(admitted)
	workload.SetCondition(finished, now, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue})
	writes := []client.Write{{Object: created}, {Object: admitted}, {Object: finished}, {Object: finished, Deleted: true}}
	return cache, func() {
		for i := range writes {
			deliver(writes[i : i+1])
		}
	}
}

// listen starts the metrics, the keeper and all controllers. They have no client, so a write would panic.
func listen(ctx context.Context, t testing.TB, cache *client.Cache) {
	settings := config.Default()
	registry, err := metrics.New(settings, nil)
	require.NoError(t, err)
	registry.Follow(cache)
	quotas, err := keeper.Config{Cache: cache, Journal: noCharges{}}.Start(ctx)
	require.NoError(t, err)
	c := Config{
		Names: Names(), RateLimiter: config.DefaultRateLimiter(), Settings: settings, Cache: cache, Queues: noQueues{},
		Quotas: Quotas{Quotas: config.DefaultQuotas(), Keeper: quotas},
	}
	running := c.start(klog.NewContext(ctx, logr.Discard()))
	t.Cleanup(running.Wait)
}

// Every write of every Workload passes all listeners before the next is delivered.
func TestAPlainWorkloadCostsItsListenersNoAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, live := plainLife(t.Context(), t)
		unheard := testing.AllocsPerRun(100, live)
		listen(t.Context(), t, cache)
		synctest.Wait()
		require.Equal(t, unheard, testing.AllocsPerRun(100, live))
	})
}

func BenchmarkPlainWorkload(b *testing.B) {
	for _, name := range []string{"unheard", "heard"} {
		b.Run(name, func(b *testing.B) {
			cache, live := plainLife(b.Context(), b)
			if name == "heard" {
				listen(b.Context(), b, cache)
			}
			b.ReportAllocs()
			for b.Loop() {
				live()
			}
		})
	}
}
