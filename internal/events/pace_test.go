package events

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEventsYieldToABurstOnlyForAWhile(t *testing.T) {
	p := NewRecorder(nil).pace
	overdue, fresh := occurrence{at: time.Now().Add(-2 * p.patience)}, occurrence{at: time.Now().Add(time.Hour)}
	backlog := []occurrence{overdue, overdue, fresh}
	require.Equal(t, 3, p.batchSize(backlog, p.burst-1))
	require.Equal(t, 2, p.batchSize(backlog, p.burst))
	crowd := slices.Repeat([]occurrence{fresh}, maxBacklog/2+1)
	require.Equal(t, len(crowd), p.batchSize(crowd, p.burst), "they would be dropped")
}
