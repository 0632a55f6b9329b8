package dashboard

import (
	"context"
	_ "embed"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed testdata/measure.js
var measure string

// churn withdraws the oldest of n Workloads and submits another, ten times a second. So every place keeps changing.
func (s *server) churn(ctx context.Context, n int) error {
	tick := time.Tick(100 * time.Millisecond)
	for i := 0; ctx.Err() == nil; i++ {
		<-tick
		if err := s.kueue.Workloads("vision").Delete(s.t.Context(), floodName(i), metav1.DeleteOptions{}); err != nil {
			return err
		}
		if err := s.create(s.t.Context(), newWorkload("vision/"+floodName(n+i), "cpu=1,memory=1Gi")); err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkWaiting scrolls, jumps and filters in a list that changes. One run is enough: -benchtime 1x.
func BenchmarkWaiting(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			page, s := newTab(b), serve(b, withQueues)
			s.flood(n)
			page.open(s.dashboard().Link)
			page.await("#row-0", "job-")

			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			var churning errgroup.Group
			churning.Go(func() error { return s.churn(ctx, n) })
			var figures map[string]float64
			for b.Loop() {
				figures = evaluate[map[string]float64](page, "%s; measure()", measure)
			}
			stop()
			require.NoError(b, churning.Wait())
			for unit, value := range figures {
				b.ReportMetric(value, unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
