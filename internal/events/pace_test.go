package events

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEventsYieldToABurstOnlyForAWhile(t *testing.T) {
	overdue, fresh := occurrence{at: time.Now().Add(-2 * burstPatience)}, occurrence{at: time.Now().Add(time.Hour)}
	backlog := []occurrence{overdue, overdue, fresh}
	require.Equal(t, 3, ownPace(backlog, burstArrivals-1))
	require.Equal(t, 2, ownPace(backlog, burstArrivals))
	crowd := slices.Repeat([]occurrence{fresh}, maxBacklog/2+1)
	require.Equal(t, len(crowd), ownPace(crowd, burstArrivals), "they would be dropped")
}
