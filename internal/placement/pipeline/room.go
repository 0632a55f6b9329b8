package pipeline

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/amount"
)

// Amounts is by resource.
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

// FreeIn is nil for a member without a summary.
func FreeIn(summary *v1alpha1.ResourceSummary) Amounts {
	if summary == nil {
		return nil
	}
	// Few quotas count pods.
	free := Amounts{corev1.ResourcePods: amount.Of(math.MaxInt64)}
	for name := range summary.Allocatable {
		in := func(list corev1.ResourceList) amount.Amount {
			units, _ := amount.Units(name, list[name])
			return amount.Of(units)
		}
		free[name] = in(summary.Allocatable).Over(in(summary.Allocated).Plus(in(summary.Allocating)))
	}
	return free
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
	unit []resourceRequest
	// pods is how many are in a unit, and replicas in the work.
	pods, replicas int32
}

type resourceRequest struct {
	name   corev1.ResourceName
	amount amount.Amount
}

func needOf(r *Request) need {
	n := need{pods: r.Replicas(), replicas: r.Replicas()}
	unit := r.Usage(n.replicas)
	if len(r.Sets) == 1 {
		unit, n.pods = r.Sets[0].Requests, 1
	}
	for name, amount := range unit {
		n.unit = append(n.unit, resourceRequest{name, amount})
	}
	return n
}

// roomIn is the lowest answer of the estimators that have one. If none has, the work is taken to fit.
func (n need) roomIn(c *Cluster) int32 {
	switch {
	case c.Free == nil && c.Estimate == nil:
		return n.replicas
	case c.Free == nil:
		return *c.Estimate
	}
	general := n.general(c.Free, c.Promised)
	// Of several pod sets, an estimator tells only whether they fit once.
	if c.Estimate == nil || n.pods > 1 && *c.Estimate >= n.pods {
		return general
	}
	// The member's estimator has not seen the promised pods either. They cost its answer what they cost the general one.
	return min(general, max(0, *c.Estimate-(n.general(c.Free, nil)-general)))
}

// general is the general estimator. It knows nothing of how the room is spread over nodes.
func (n need) general(free, promised Amounts) int32 {
	units := int32(math.MaxInt32)
	for _, request := range n.unit {
		left := free[request.name].Over(promised[request.name])
		if request.amount.Exceeds(left) {
			return 0
		}
		units = min(units, saturated(left.Int64()/request.amount.Int64()))
	}
	return saturated(int64(units) * int64(n.pods))
}

func saturated(count int64) int32 { return int32(min(count, math.MaxInt32)) }
