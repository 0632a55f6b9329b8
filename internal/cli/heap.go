package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// minHeadroom is how much garbage may gather in any case. By Go's default a small heap is collected every few dozen writes.
	minHeadroom  = 80 << 20
	maxGCPercent = 300
	heapInterval = time.Second
)

// tendHeap sets the collector's pace until ctx ends, unless the environment does. That is the process's business, so a
// program that embeds Sluice does not get it.
func tendHeap(ctx context.Context) {
	// A start leaves more garbage than an idle server has data.
	debug.FreeOSMemory()
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent, ticks := 0, time.Tick(heapInterval); ; {
		metrics.Read(live)
		if wanted := gcPercent(live[0].Value.Uint64()); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func gcPercent(live uint64) int {
	return int(min(max(100, 100*minHeadroom/max(live, 1)), maxGCPercent))
}
