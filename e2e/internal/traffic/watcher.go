package traffic

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"sluice.dev/sluice/e2e/internal/history"
)

type habit int

const (
	// steady keeps its watch for as long as it can.
	steady habit = iota
	// hopping ends its watch after a few events, and resumes it a little later.
	hopping
	// slow falls ever further behind.
	slow
)

// watcher does as a reflector does: it resumes from its last revision, and lists again after a 410.
type watcher struct {
	*resource
	habit   habit
	after   int64
	expired int
}

func (w *watcher) run(ctx context.Context, servers Servers, random *rand.Rand) {
	for ctx.Err() == nil {
		err := w.follow(ctx, servers.any(random), func() bool {
			switch w.habit {
			case hopping:
				return random.IntN(4) > 0
			case slow:
				return pause(ctx, random, 400*time.Millisecond)
			}
			select {
			case w.published <- struct{}{}:
			default:
			}
			return true
		})
		if Code(err) == http.StatusGone {
			if list, err := w.perform(ctx, servers.any(random), history.Operation{Verb: history.List}); err == nil {
				w.after = list.Revision
			}
		}
		pause(ctx, random, 50*time.Millisecond)
	}
}

// follow records one stream. After each event it asks whether to go on.
func (w *watcher) follow(ctx context.Context, c *Client, more func() bool) error {
	stream := history.Watch{After: w.after}
	// The cache sends a bookmark two seconds before a watch times out.
	err := c.watch(ctx, w.path, fmt.Sprint("allowWatchBookmarks=true&timeoutSeconds=3&resourceVersion=", w.after), func(eventType string, o object) bool {
		stream.Events = append(stream.Events, history.Event{Type: history.EventType(eventType), Key: keyOf(o), Version: versionOf(o), Received: time.Now()})
		w.after = o.Metadata.ResourceVersion
		return more()
	})
	if Code(err) == http.StatusGone {
		w.expired++
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	w.history.Watches = append(w.history.Watches, stream)
	return err
}
