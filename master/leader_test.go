package master

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
)

// stoppingScheduler has a line of one, and stops when it is asked for a census.
type stoppingScheduler struct {
	queuestatus.Adviser
	stop func()
}

func (stoppingScheduler) Line(context.Context, string) ([]*kueue.Workload, error) {
	return []*kueue.Workload{{}}, nil
}

func (s stoppingScheduler) Census(ctx context.Context) (queuestatus.Census, error) {
	s.stop()
	<-ctx.Done()
	return queuestatus.Census{}, ctx.Err()
}

func TestOnlyATermAnswers(t *testing.T) {
	var l leader
	for range 2 {
		require.False(t, l.isPresent())
		_, err := l.Line(t.Context(), "q")
		require.True(t, apierrors.IsServiceUnavailable(err), "outside a term: %v", err)

		alive, end := context.WithCancel(t.Context())
		l.install(alive, stoppingScheduler{stop: end})
		require.True(t, l.isPresent())
		line, err := l.Line(t.Context(), "q")
		require.NoError(t, err)
		require.Len(t, line, 1)

		_, err = l.Census(t.Context())
		require.True(t, apierrors.IsServiceUnavailable(err), "as a term ends: %v", err)
	}
}
