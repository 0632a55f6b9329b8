package dashboard

import (
	"maps"
	"math/bits"
	"slices"
	"sort"
	"time"

	"sluice.dev/sluice/internal/cli/overview"
)

const (
	// retention is the longest span of a chart, and shortestSpan is for one that has just begun.
	retention    = 24 * time.Hour
	shortestSpan = 30 * time.Second
	// chartSteps is the most that a chart is divided into.
	chartSteps = 120
	// A timeline that has thinAt changes is thinned, which blurs a moment by at most its age divided by sharpness.
	// What is left of a day is below thinAt, at four changes a second.
	thinAt    = 1200
	sharpness = 64
)

// history has a timeline for each scope that exists. Its times are in milliseconds since 1970.
type history map[scopeID]timeline

// timeline has only changes, oldest first, so a quiet queue costs nothing.
type timeline []change

type change struct {
	at int64
	// reading is nil while the server cannot be read.
	reading *reading
}

// reading has the times at which waits began, and not their lengths, so it stays the same while they grow.
type reading struct {
	running, waiting int
	// Both are 0 if no Workload is seen to wait.
	oldest, median int64
	totals         []meter
}

func (h history) record(now time.Time, p *picture) {
	maps.DeleteFunc(h, func(id scopeID, _ timeline) bool { return p.byID[id] == nil })
	for _, s := range p.Scopes {
		h[s.ID] = h[s.ID].with(now.UnixMilli(), read(s))
	}
}

func (h history) interrupt(now time.Time) {
	for id, t := range h {
		h[id] = t.with(now.UnixMilli(), nil)
	}
}

func read(s *scope) *reading {
	r := &reading{running: s.Running, waiting: s.Waiting, totals: s.Totals}
	began := make([]int64, 0, len(s.queued))
	for _, w := range s.queued {
		if w.State == overview.Waiting {
			began = append(began, w.QueuedAt.UnixMilli())
		}
	}
	if n := len(began); n > 0 {
		slices.Sort(began)
		r.oldest, r.median = began[0], (began[(n-1)/2]+began[n/2])/2
	}
	return r
}

func (r *reading) equal(other *reading) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.running == other.running && r.waiting == other.waiting && r.oldest == other.oldest && r.median == other.median &&
		slices.Equal(r.totals, other.totals)
}

func (t timeline) with(now int64, r *reading) timeline {
	if len(t) > 0 {
		last := t[len(t)-1]
		if last.reading.equal(r) {
			return t
		}
		now = max(now, last.at) // The clock may have been set back.
	}
	if len(t) >= thinAt {
		t = t.thinned(now)
	}
	return append(t, change{now, r})
}

// thinned keeps the last change of each interval. Their lengths are powers of two, so they nest, and thinning again
// adds no error of its own.
func (t timeline) thinned(now int64) (kept timeline) {
	for i, c := range t[:len(t)-1] {
		until := t[i+1].at
		shift := bits.Len64(uint64(now-until) / sharpness / 2)
		if c.at>>shift != until>>shift && now-until <= retention.Milliseconds() {
			kept = append(kept, c)
		}
	}
	return append(kept, t[len(t)-1])
}

// at is nil for a time of which nothing is known.
func (t timeline) at(when int64) *reading {
	later := sort.Search(len(t), func(i int) bool { return t[i].at > when })
	if later == 0 {
		return nil
	}
	return t[later-1].reading
}

// chart has points that are Step apart, up to End. The last is the present, which is less than a step later.
type chart struct {
	End    int64    `json:"end"`
	Step   int64    `json:"step"`
	Points []*point `json:"points"`
}

type point struct {
	Running     int     `json:"running"`
	Waiting     int     `json:"waiting"`
	LongestWait int64   `json:"longestWait"`
	MedianWait  int64   `json:"medianWait"`
	Totals      []meter `json:"totals"`
}

// chart covers span, or as much of it as there is to show.
func (t timeline) chart(now time.Time, span time.Duration) chart {
	known := time.Duration(0)
	if len(t) > 0 {
		known = now.Sub(time.UnixMilli(t[0].at))
	}
	span = max(min(span, known), shortestSpan)
	step := (span/chartSteps + time.Second - 1).Truncate(time.Second)
	// The points keep their times from one request to the next, or the line would quiver.
	c := chart{End: now.Truncate(step).UnixMilli(), Step: step.Milliseconds()}
	for ago := int64(span / step); ago > 0; ago-- {
		c.Points = append(c.Points, t.point(c.End-ago*c.Step))
	}
	c.Points = append(c.Points, t.point(now.UnixMilli()))
	return c
}

func (t timeline) point(when int64) *point {
	r := t.at(when)
	if r == nil {
		return nil
	}
	p := &point{Running: r.running, Waiting: r.waiting, Totals: r.totals}
	if r.oldest != 0 {
		// The server's clock may be ahead.
		p.LongestWait, p.MedianWait = max(when-r.oldest, 0), max(when-r.median, 0)
	}
	return p
}
