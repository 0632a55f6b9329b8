package jobs

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/workload"
)

// line sorts objects as they were created. It reads the time of each once, since that is text to parse.
type line []arrival

type arrival struct {
	job    key
	object Object
	at     time.Time
}

func (l *line) add(job key, object Object) {
	*l = append(*l, arrival{job, object, workload.QueuedAt(object)})
}

func (l line) sorted() line {
	slices.SortFunc(l, func(a, b arrival) int {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.object.GetName(), b.object.GetName()))
	})
	return l
}

// keys has each job once, in the place of its oldest object.
func (l line) keys() (keys []key) {
	seen := sets.New[key]()
	for _, a := range l.sorted() {
		if !seen.Has(a.job) {
			seen.Insert(a.job)
			keys = append(keys, a.job)
		}
	}
	return keys
}

func oldestFirst[T any](items []T) (objects []Object) {
	var l line
	for _, item := range items {
		l.add(key{}, any(item).(Object))
	}
	for _, a := range l.sorted() {
		objects = append(objects, a.object)
	}
	return objects
}
