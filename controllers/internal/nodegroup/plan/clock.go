package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clock is the time of a plan. It notes the first moment at which an answer of its would be different.
type clock struct{ now, next time.Time }

func (c *clock) stamp() metav1.MicroTime { return metav1.NewMicroTime(c.now) }

func (c *clock) hasReached(moment time.Time) bool {
	if !c.now.Before(moment) {
		return true
	}
	if c.next.IsZero() || moment.Before(c.next) {
		c.next = moment
	}
	return false
}

// isOlder is strict.
func (c *clock) isOlder(created time.Time, age time.Duration) bool {
	return c.hasReached(created.Add(age).Add(time.Microsecond))
}
