package reconcile

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/client"
)

const (
	// StatusInterval is how often a busy object's counts are written.
	StatusInterval = 500 * time.Millisecond
	// statusLag is when a quiet one's are: after the admission that has changed them, which they would otherwise delay.
	statusLag = 10 * time.Millisecond
)

// FollowReports queues the objects of type T whose status may be out of date: at once after an edit,
// and paced when only Workloads have come and gone.
func FollowReports[T client.Object](env Env, queue *Queue) {
	paced := Paced(queue, func(client.Key) time.Duration { return StatusInterval })
	env.Queues.Listen(func(key client.Key) {
		if key.Type == reflect.TypeFor[T]() {
			paced(key)
		}
	})
	FollowEdits[T](env.Cache, queue, paced)
}

// FollowEdits queues an object of type T at once when it is created or its spec is edited. Its other changes are paced.
func FollowEdits[T client.Object](cache *client.Cache, queue *Queue, paced func(client.Key)) {
	cache.Listen(func(changes []client.Change) {
		for _, change := range changes {
			switch object, ok := change.Latest().(T); {
			case !ok:
			case change.Old == nil || change.Old.GetGeneration() != object.GetGeneration():
				queue.Add(client.KeyOf(object))
			default:
				paced(client.KeyOf(object))
			}
		}
	})
}

// Paced returns a function that adds keys to a queue, but each at most once in its interval.
func Paced(queue *Queue, interval func(client.Key) time.Duration) func(client.Key) {
	return (&pacer{queue: queue, interval: interval, resting: map[client.Key]bool{}}).add
}

type pacer struct {
	queue    *Queue
	interval func(client.Key) time.Duration
	lock     sync.Mutex
	// resting has the keys that were added lately, and whether they have been asked for again.
	resting map[client.Key]bool
}

func (p *pacer) add(key client.Key) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if _, resting := p.resting[key]; resting {
		p.resting[key] = true
		return
	}
	p.resting[key] = false
	p.queue.AddAfter(key, statusLag)
	time.AfterFunc(p.interval(key), func() {
		p.lock.Lock()
		again := p.resting[key]
		delete(p.resting, key)
		p.lock.Unlock()
		if again {
			p.add(key)
		}
	})
}

// WithCondition returns a copy of the conditions with one set.
func WithCondition(conditions []metav1.Condition, condition metav1.Condition) []metav1.Condition {
	conditions = slices.Clone(conditions)
	meta.SetStatusCondition(&conditions, condition)
	return conditions
}
