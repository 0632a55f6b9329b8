package dashboard

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestAQuietTimelineDoesNotGrow(t *testing.T) {
	var line timeline
	for second := range int64(100) {
		line = line.with(noon.UnixMilli()+1000*second, &reading{waiting: 3, oldest: noon.UnixMilli(), median: noon.UnixMilli() + 4000})
	}
	assert.Len(t, line, 1)
	assert.Equal(t, &point{Waiting: 3, LongestWait: 99_000, MedianWait: 95_000}, line.point(noon.UnixMilli()+99_000))
	assert.Equal(t, &point{Waiting: 3, LongestWait: 1000}, line.point(noon.UnixMilli()+1000), "a wait is never negative")
}

// Each reading is its own time, so it tells by how much the timeline errs.
func TestABusyTimelineStaysSmallAndSharp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var line timeline
	var changes []int64
	longest := 0
	now := noon.UnixMilli()
	for end := now + (retention + time.Hour).Milliseconds(); now < end; now += 250 {
		if random.IntN(20_000) == 0 {
			now += time.Hour.Milliseconds() / 2
		}
		line, changes = line.with(now, &reading{running: int(now)}), append(changes, now)
		longest = max(longest, len(line))
	}
	assert.Equal(t, thinAt, longest)
	assert.Less(t, len(line.thinned(now)), thinAt-100, "or it would be thinned all the time")
	for i, began := range changes[:len(changes)-1] {
		if age := now - began; age < retention.Milliseconds() && changes[i+1]-began > 250 {
			require.EqualValues(t, began, line.at(began).running, "a long calm is never dropped")
		} else if age < retention.Milliseconds() && i%100 == 0 {
			// What is shown instead was true not long before.
			shown, _ := slices.BinarySearch(changes, int64(line.at(began).running))
			require.LessOrEqual(t, began-changes[shown+1], age/sharpness)
		}
	}
}

func TestChartsCoverWhatIsKnown(t *testing.T) {
	line := timeline{}.with(noon.UnixMilli(), &reading{running: 1})
	for _, c := range []struct{ known, span, step, covers time.Duration }{
		{known: time.Second, span: time.Hour, step: time.Second, covers: shortestSpan},
		{known: 10 * time.Minute, span: time.Hour, step: 5 * time.Second, covers: 10 * time.Minute},
		{known: 48 * time.Hour, span: time.Hour, step: 30 * time.Second, covers: time.Hour},
		{known: time.Hour, span: -time.Hour, step: time.Second, covers: shortestSpan},
	} {
		got := line.chart(noon.Add(c.known), c.span)
		assert.Equal(t, c.step.Milliseconds(), got.Step, c)
		assert.Equal(t, c.covers.Milliseconds(), got.Step*int64(len(got.Points)-1), c)
		assert.Equal(t, c.known < c.covers, got.Points[0] == nil, c)
		assert.Equal(t, 1, got.Points[len(got.Points)-1].Running, c)
	}
}

func TestAClockThatGoesBackKeepsTheOrder(t *testing.T) {
	line := timeline{}.with(5000, &reading{running: 1}).with(1000, &reading{running: 2})
	assert.Equal(t, 2, line.at(5000).running)
}
