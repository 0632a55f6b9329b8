package workload

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

type emptyFeed struct{ client.Feed }

func (emptyFeed) Snapshot(context.Context) ([]client.Object, int64, error) { return nil, 0, nil }

type statusWrites struct {
	client.Client
	written chan client.Object
}

func (s statusWrites) UpdateStatus(_ context.Context, object client.Object) error {
	s.written <- object
	return nil
}

// Without heartbeats, the wait for a limit would pass for an absence, and lengthen it.
func TestTheControllerSleepsUntilThereIsALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, err := client.NewCache(t.Context(), emptyFeed{})
		require.NoError(t, err)
		arrivals, store := cache.Mirror(new(kueue.Workload)), statusWrites{written: make(chan client.Object)}
		queue := reconcile.NewQueue(config.DefaultRateLimiter())
		work := Start(reconcile.Env{Settings: config.Default(), Cache: cache, Client: store, Events: events.NewRecorder(store)}, queue)
		admit := func(name string, limit *int32) {
			w := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.WorkloadSpec{MaximumExecutionTimeSeconds: limit}}
			w.Status.Admission = &kueue.Admission{ClusterQueue: "main"}
			workload.SetReserved(w, time.Now())
			arrivals.OnAdd(w, false)
		}

		admit("unlimited", nil)
		require.Zero(t, queue.Len())

		go queue.Run(t.Context(), work)
		began := time.Now()
		admit("limited", new(int32(60)))
		require.True(t, workload.Is((<-store.written).(*kueue.Workload), kueue.WorkloadDeactivationTarget))
		require.Equal(t, 61*time.Second, time.Since(began))
	})
}
