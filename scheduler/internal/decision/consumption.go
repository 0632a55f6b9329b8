package decision

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// negligible is the least that a quantity can hold. Consumption below it is dropped, so that an idle queue comes to rest.
const negligible = 1e-9

// consumption is a LocalQueue's usage, averaged over the past with exponential decay. It is in floats: a
// sample can add far less than one unit.
type consumption struct {
	average map[corev1.ResourceName]float64
	// asOf is when average was last brought up to date, and changedAt when that last made a difference.
	asOf, changedAt time.Time
	// score is the weighted sum of average, divided by the queue's weight. The lowest goes first.
	score float64
}

// storedConsumption takes up the average where the queue's status has it.
func (s *State) storedConsumption(queue *kueue.LocalQueue) (c consumption) {
	if s.settings.AdmissionFairSharing == nil || queue == nil {
		return c
	}
	c.average = map[corev1.ResourceName]float64{}
	if sharing := queue.Status.FairSharing; sharing != nil && sharing.AdmissionFairSharingStatus != nil {
		stored := sharing.AdmissionFairSharingStatus
		c.changedAt = stored.LastUpdate.Time
		for name, quantity := range stored.ConsumedResources {
			c.average[name], c.asOf = quantity.AsApproximateFloat64(), c.changedAt
		}
	}
	return c
}

func (c *consumption) toAPI() *kueue.LocalQueueFairSharingStatus {
	if c.changedAt.IsZero() {
		return nil
	}
	status := &kueue.LocalQueueAdmissionFairSharingStatus{ConsumedResources: corev1.ResourceList{}, LastUpdate: metav1.NewTime(c.changedAt).Rfc3339Copy()}
	for name, average := range c.average {
		status.ConsumedResources[name] = resource.MustParse(strconv.FormatFloat(average, 'f', 9, 64))
	}
	return &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: status}
}

// weightOver is the part of the average that a stretch of time makes up.
func (s *State) weightOver(elapsed time.Duration) float64 {
	return -math.Expm1(-math.Ln2 * elapsed.Seconds() / s.settings.AdmissionFairSharing.UsageHalfLifeTime.Seconds())
}

// sample brings all LocalQueues up to date, once in each sampling interval.
func (s *State) sample(now time.Time) {
	if s.settings.AdmissionFairSharing == nil || now.Before(s.nextSample) {
		return
	}
	s.nextSample = now.Add(s.settings.AdmissionFairSharing.UsageSamplingInterval.Duration)
	for _, q := range s.localQueues {
		if q.object != nil {
			s.consume(q, nil, now)
		}
	}
}

// penalize makes an admission count at once, as if it had run for one interval, so that a queue cannot
// fill the quota between two samples.
func (s *State) penalize(e *entry, admitted usage, now time.Time) {
	if e.queue.policy.byConsumption && !e.penalized {
		e.penalized = true
		s.consume(e.local, admitted, now)
	}
}

// consume takes the queue's present usage for that since the last time, and adds the penalty for an admission.
func (s *State) consume(q *localQueue, admitted usage, now time.Time) {
	c, settings := &q.consumed, s.settings.AdmissionFairSharing
	before := maps.Clone(c.average)
	add := func(u usage, weight float64) {
		for name, size := range u.byResource() {
			c.average[name] += size.Whole(name) * weight
		}
	}
	if settings.UsageHalfLifeTime.Duration == 0 {
		clear(c.average)
	} else {
		if !c.asOf.IsZero() && now.After(c.asOf) {
			weight := s.weightOver(now.Sub(c.asOf))
			for name := range c.average {
				c.average[name] *= 1 - weight
			}
			add(q.held.used, weight)
		}
		add(admitted, s.weightOver(settings.UsageSamplingInterval.Duration))
	}
	maps.DeleteFunc(c.average, func(_ corev1.ResourceName, average float64) bool { return average < negligible })
	if c.asOf = now; c.changedAt.IsZero() || !maps.Equal(before, c.average) {
		c.changedAt = now
		s.rescore(q)
		s.changed.LocalQueues.Insert(q.name)
	}
}

func (s *State) rescore(q *localQueue) {
	if s.settings.AdmissionFairSharing == nil {
		return
	}
	var sum float64
	// The order of a sum of floats shows in its result.
	for _, name := range slices.Sorted(maps.Keys(q.consumed.average)) {
		weight, set := s.settings.AdmissionFairSharing.ResourceWeights[name]
		if !set {
			weight = 1
		}
		sum += weight * q.consumed.average[name]
	}
	weight := 1.0
	if q.object != nil && q.object.Spec.FairSharing != nil && q.object.Spec.FairSharing.Weight != nil {
		weight = q.object.Spec.FairSharing.Weight.AsApproximateFloat64()
	}
	if q.consumed.score = math.Inf(1); weight > 0 {
		q.consumed.score = sum / weight
	}
	if q.cluster != nil && q.cluster.policy.byConsumption {
		s.stir(q.cluster, wakeNone)
	}
}
