package robustness

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice.dev/sluice/e2e/internal/traffic"
)

var (
	churn = flag.Duration("churn", 0, "how long TestChurn runs; below 6m the watch cache's history has not filled")
	rate  = flag.Int("rate", 15, "Workloads a second in TestChurn")
)

// TestChurn takes Workloads through their whole life at a steady rate. History and Events are kept for a sixth
// of the run, so that all has filled up by its middle. The last quarter must then be no higher than the third.
func TestChurn(t *testing.T) {
	if *churn == 0 {
		t.Skip("it runs with -churn 30m, as in `make soak`")
	}
	sixth := (*churn / 6).String()
	s := newServer(t, "--compaction-interval", sixth, "--event-ttl", sixth)
	s.start()
	require.NoError(t, traffic.Prepare(t.Context(), s.Client))
	lives, ctx := errgroup.WithContext(t.Context())
	lives.SetLimit(4)

	names := []string{"process_resident_memory_bytes", "go_memstats_next_gc_bytes", "go_goroutines", "sluice_storage_file_size_bytes"}
	const samples = 60
	series, started, arrivals := make([][]float64, len(names)), 0, time.Tick(time.Second/time.Duration(*rate))
	for sample := 1; sample <= samples && ctx.Err() == nil; sample++ {
		for end := time.Now().Add(*churn / samples); time.Now().Before(end) && ctx.Err() == nil; started++ {
			<-arrivals
			name := fmt.Sprint("churn-", started)
			lives.Go(func() error { return live(ctx, s.Client, name) })
		}
		values := s.metrics(names...)
		for i, value := range values {
			series[i] = append(series[i], value)
		}
		t.Logf("%6s %7d Workloads, resident %.0f MiB, heap goal %.0f MiB, %.0f goroutines, file %.0f MiB",
			*churn/samples*time.Duration(sample), started, values[0]/(1<<20), values[1]/(1<<20), values[2], values[3]/(1<<20))
	}
	require.NoError(t, lives.Wait())
	t.Logf("the server has used %.0f s of CPU", s.metrics("process_cpu_seconds_total")[0])
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for i, name := range names {
		// What grows in step with the work is 40% higher. The file grows by up to an eighth at a time.
		assert.LessOrEqual(t, median(series[i][samples*3/4:]), 1.15*median(series[i][samples/2:samples*3/4]), "%s has not levelled off", name)
	}
}

func live(ctx context.Context, c *traffic.Client, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*patience)
	defer cancel()
	if err := c.Submit(ctx, name, 1, ""); err != nil {
		return err
	}
	if err := c.AwaitAdmission(ctx, name); err != nil {
		return err
	}
	if err := c.Finish(ctx, name); err != nil {
		return err
	}
	return c.Delete(ctx, name)
}
