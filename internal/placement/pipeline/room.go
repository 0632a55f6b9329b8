package pipeline

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/amount"
)

// Amounts is by resource. It has no zeros.
type Amounts map[corev1.ResourceName]amount.Amount

// RequestsOf is what one pod with that cost takes, which includes one of "pods".
func RequestsOf(cost corev1.ResourceList) Amounts {
	requests := Amounts{}
	for name, quantity := range cost {
		if units, _ := amount.Units(name, quantity); units > 0 {
			requests[name] = amount.Of(units)
		}
	}
	requests[corev1.ResourcePods] = amount.Of(1)
	return requests
}

// Add adds other to a.
func (a Amounts) Add(other Amounts) {
	for name, more := range other {
		a[name] = a[name].Plus(more)
	}
}

// Subtract undoes Add.
func (a Amounts) Subtract(other Amounts) {
	for name, less := range other {
		if a[name] = a[name].Minus(less); a[name] == (amount.Amount{}) {
			delete(a, name)
		}
	}
}

// Usage is what a share of so many replicas takes. Of work with several pod sets, it is all or nothing.
func (r *Request) Usage(replicas int32) Amounts {
	total := Amounts{}
	for _, set := range r.Sets {
		for name, request := range set.Requests {
			if count := min(set.Count, replicas); count > 0 {
				total[name] = total[name].Plus(amount.Product(request.Int64(), count))
			}
		}
	}
	return total
}

// NeedsRoom reports whether a policy's decisions depend on how much room the clusters have. Otherwise room only
// ranks them, and a cluster that is full queues its share.
func NeedsRoom(policy v1alpha1.PlacementPolicySpec) bool {
	scheduling := policy.ReplicaScheduling
	return scheduling == nil || policy.Type() == v1alpha1.PlacementDivided &&
		(scheduling.ReplicaDivisionPreference == v1alpha1.DivisionAggregated || scheduling.WeightPreference != nil && scheduling.WeightPreference.DynamicWeight != "")
}

// need is the unit in which room is measured: one pod, or a whole Workload if its pods differ.
type need struct {
	unit Amounts
	// pods is how many are in a unit, and replicas in the work.
	pods, replicas int32
}

func needOf(r *Request) need {
	replicas := r.Replicas()
	if len(r.Sets) == 1 {
		return need{unit: r.Sets[0].Requests, pods: 1, replicas: replicas}
	}
	return need{unit: r.Usage(replicas), pods: replicas, replicas: replicas}
}

// roomIn is the lowest answer of the estimators that have one. If none has, the work is taken to fit.
func (n need) roomIn(c *Cluster) int32 {
	summary := c.Report.ResourceSummary
	switch {
	case summary == nil && c.Estimate == nil:
		return n.replicas
	case summary == nil:
		return *c.Estimate
	}
	general := n.general(summary, c.Promised)
	if c.Estimate == nil {
		return general
	}
	// The member's estimator has not seen the promised pods either. They cost its answer what they cost the general one.
	return min(general, max(0, *c.Estimate-(n.general(summary, nil)-general)))
}

// general is the general estimator. It knows nothing of how the room is spread over nodes.
func (n need) general(summary *v1alpha1.ResourceSummary, promised Amounts) int32 {
	units := int32(math.MaxInt32)
	for name, request := range n.unit {
		// Few quotas count pods.
		if _, limited := summary.Allocatable[name]; !limited && name == corev1.ResourcePods {
			continue
		}
		in := func(list corev1.ResourceList) amount.Amount {
			quantity, has := list[name]
			if !has {
				return amount.Amount{}
			}
			units, _ := amount.Units(name, quantity)
			return amount.Of(units)
		}
		free := in(summary.Allocatable).Over(in(summary.Allocated).Plus(in(summary.Allocating)).Plus(promised[name]))
		if request.Exceeds(free) {
			return 0
		}
		units = min(units, saturated(free.Int64()/request.Int64()))
	}
	return saturated(int64(units) * int64(n.pods))
}

func saturated(count int64) int32 { return int32(min(count, math.MaxInt32)) }
