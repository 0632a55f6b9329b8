package plan

import (
	"fmt"
	"strings"
	"time"
)

// This file has the words of statuses and Events.

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func timeText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func nodesText(count int32) string { return countText(int64(count), "node") }

func countText(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// listText names the first few.
func listText(items []string, separator string) string {
	const shown = 5
	if len(items) > shown {
		items = append(items[:shown:shown], fmt.Sprintf("and %d more", len(items)-shown))
	}
	return strings.Join(items, separator)
}
