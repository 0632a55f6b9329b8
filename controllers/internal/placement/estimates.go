package placement

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/estimator"
	"sluice.dev/sluice/internal/placement/pipeline"
)

const (
	// askAgainInterval is for work that waits, since an estimator's answer can change while no summary does.
	askAgainInterval = 10 * time.Second
	maxInquiries     = 128
)

// inquiry is what estimators have been asked for one decision. It runs beside the workers, so that a slow estimator
// holds up no heartbeat, no failover and no work that it has no say in. The controller's lock guards it.
type inquiry struct {
	asked     sets.Set[string]
	answers   map[string]int32
	isPending bool
}

// estimate gives the clusters their estimates. If some have yet to come it returns false, and the Workload is queued
// again when they have. The caller holds the lock.
func (c *controller) estimate(ctx context.Context, key client.Key, d *draft, request *pipeline.Request, clusters []*pipeline.Cluster) bool {
	if c.estimators == nil || !pipeline.NeedsRoom(request.Policy) && len(request.Policy.SpreadConstraints) == 0 {
		return true
	}
	if c.inquiries[key] == nil {
		c.inquiries[key] = &inquiry{asked: sets.New[string](), answers: map[string]int32{}}
	}
	q := c.inquiries[key]
	if q.isPending {
		return false
	}
	// A cluster can have become ready while the others were asked.
	var members []estimator.Member
	for _, cluster := range c.pipeline.Feasible(request, clusters) {
		if replicas, answered := q.answers[cluster.Name]; answered {
			cluster.Estimate = &replicas
		}
		if isOff := cluster.Spec.SyncMode == v1alpha1.SyncPull && c.Placement.DisableEstimatorInPullMode; !isOff && !q.asked.Has(cluster.Name) {
			q.asked.Insert(cluster.Name)
			members = append(members, estimator.Member{Name: cluster.Name, Address: cluster.Spec.EstimatorAddress})
		}
	}
	if q.isPending = members != nil; q.isPending {
		question := d.question()
		c.queue.Go(func() { c.ask(ctx, key, q, members, question) })
	}
	return !q.isPending
}

func (c *controller) ask(ctx context.Context, key client.Key, q *inquiry, members []estimator.Member, question estimator.Question) {
	c.asking <- struct{}{}
	answers := c.estimators.Ask(ctx, members, question)
	<-c.asking
	c.lock.Lock()
	defer c.lock.Unlock()
	maps.Copy(q.answers, answers)
	q.isPending = false
	c.queue.Add(key)
}
