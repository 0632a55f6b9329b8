package reconcile

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
)

func TestRetriesArePaced(t *testing.T) {
	limits := config.RateLimiter{BaseDelay: time.Second, MaxDelay: 3 * time.Second, QPS: 2, BucketSize: 10}
	broken, conflict := errors.New("broken"), apierrors.NewConflict(schema.GroupResource{}, "", errors.New("stale"))
	for name, c := range map[string]struct {
		err            error
		keys, failures int
		want           time.Duration
	}{
		"one key's delay doubles up to the limit": {broken, 1, 4, (1 + 2 + 3 + 3) * time.Second},
		"failures share the bucket":               {broken, 110, 1, 50 * time.Second},
		"conflicts do not":                        {conflict, 110, 2, (1 + 2) * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			queue, start := NewQueue(limits), time.Now()
			var unsettled sync.WaitGroup
			for i := range c.keys {
				unsettled.Add(1)
				queue.Add(client.Key{Name: strconv.Itoa(i)})
			}
			go queue.Run(klog.NewContext(t.Context(), logr.Discard()), func(_ context.Context, key client.Key) error {
				if queue.NumRequeues(key) < c.failures {
					return c.err
				}
				unsettled.Done()
				return nil
			})
			unsettled.Wait()
			assert.Equal(t, c.want, time.Since(start), name)
		})
	}
}
